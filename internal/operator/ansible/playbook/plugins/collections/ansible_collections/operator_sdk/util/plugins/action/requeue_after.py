from ansible_collections.operator_sdk.util.plugins.plugin_utils.call import Call


class ActionModule(Call):
    NAME = "requeue_after"
    ARGUMENTS = {"time": {"required": True}}
