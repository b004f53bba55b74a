from ansible_collections.operator_sdk.util.plugins.plugin_utils.call import CONNECTION, Call

CONDITION = {
    "type": {"required": True},
    "status": {"required": True, "choices": ["True", "False", "Unknown"]},
    "reason": {},
    "message": {},
    "lastHeartbeatTime": {},
    "lastTransitionTime": {},
}


class ActionModule(Call):
    NAME = "k8s_status"
    ARGUMENTS = {
        **CONNECTION,
        "api_version": {"default": "v1", "aliases": ["api", "version"]},
        "kind": {"required": True},
        "name": {"required": True},
        "namespace": {},
        "status": {"type": "dict"},
        "conditions": {"type": "list", "elements": "dict", "options": CONDITION},
        "replace": {"type": "bool", "aliases": ["force"]},
        "replace_lists": {"type": "bool"},
    }
