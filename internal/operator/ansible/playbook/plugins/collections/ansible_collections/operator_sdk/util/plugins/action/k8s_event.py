from ansible_collections.operator_sdk.util.plugins.plugin_utils.call import CONNECTION, Call

OBJECT = {"apiVersion": {"required": True}, "kind": {"required": True}, "name": {"required": True}, "namespace": {}}


class ActionModule(Call):
    NAME = "k8s_event"
    ARGUMENTS = {
        **CONNECTION,
        "state": {"default": "present", "choices": ["present", "absent"]},
        "name": {"required": True},
        "namespace": {"required": True},
        "message": {"required": True},
        "reason": {"required": True},
        "type": {"choices": ["Normal", "Warning"]},
        "reportingComponent": {},
        "source": {"type": "dict", "options": {"component": {"required": True}}},
        "involvedObject": {"type": "dict", "options": OBJECT},
        "appendTimestamp": {"type": "bool"},
        "merge_type": {"type": "list", "elements": "str", "choices": ["json", "merge", "strategic-merge"]},
    }
