from ansible_collections.operator_sdk.util.plugins.plugin_utils.call import Call

FLAG = {"type": "bool"}
NUMBER = {"type": "float"}
GAUGE = {"set": NUMBER, "increment": FLAG, "decrement": FLAG, "add": NUMBER, "subtract": NUMBER, "set_to_current_time": FLAG}


class ActionModule(Call):
    NAME = "osdk_metric"
    ARGUMENTS = {
        "name": {"required": True},
        "description": {"required": True},
        "address": {"choices": ["http://localhost:5050/metrics"]},
        "counter": {"type": "dict", "options": {"increment": FLAG, "add": NUMBER}},
        "gauge": {"type": "dict", "options": GAUGE},
        "histogram": {"type": "dict", "options": {"observe": NUMBER}},
        "summary": {"type": "dict", "options": {"observe": NUMBER}},
    }
