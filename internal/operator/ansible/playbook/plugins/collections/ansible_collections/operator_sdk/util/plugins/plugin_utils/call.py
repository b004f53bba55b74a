"""The tasks of this collection only check their arguments. The operator carries them out."""

import http.client
import json
import os
import ssl

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.plugins.action import ActionBase

# How to reach a cluster other than the operator's own.
CONNECTION = {
    "kubeconfig": {"type": "path"},
    "context": {},
    "host": {},
    "api_key": {"no_log": True},
    "username": {},
    "password": {"no_log": True},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"]},
    "proxy": {},
    "persist_config": {"type": "bool"},
}


def encode(value):
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class Call(ActionBase):
    NAME = None
    ARGUMENTS = None

    _requires_connection = False
    _supports_check_mode = False

    def run(self, tmp=None, task_vars=None):
        super().run(tmp, task_vars)
        checked = ArgumentSpecValidator(self.ARGUMENTS).validate(dict(self._task.args))
        if checked.error_messages:
            return {"failed": True, "msg": "; ".join(checked.error_messages)}
        trust = ssl.create_default_context(cafile=os.environ["OPERON_PROXY_CA"])
        operator = http.client.HTTPSConnection(os.environ["OPERON_PROXY_ADDRESS"], context=trust)
        try:
            body = json.dumps(checked.validated_parameters, default=encode)
            operator.request("POST", "/operon/" + self.NAME, body, {"Authorization": "Bearer " + os.environ["OPERON_PROXY_TOKEN"]})
            return json.load(operator.getresponse())
        finally:
            operator.close()
