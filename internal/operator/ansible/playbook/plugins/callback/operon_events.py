"""Reports a run to Operon, one JSON line for each event."""

import json
import os

from ansible.plugins.callback import CallbackBase

MESSAGE_LIMIT = 4096
DEBUG_ACTIONS = ("debug", "ansible.builtin.debug", "ansible.legacy.debug")


def parts(result):
    """Returns a result's task, host and values. Ansible 2.19 gave them public names."""
    if hasattr(result, "result"):
        return result.task, result.host, result.result
    return result._task, result._host, result._result


def explain(values):
    """Says why a task failed."""
    if "censored" in values or values.get("_ansible_no_log"):
        return "the message is hidden by no_log"
    items = values.get("results")
    if isinstance(items, list):
        failed = [explain(item) for item in items if isinstance(item, dict) and item.get("failed")]
        if failed:
            return "; ".join(failed)
    message = str(values.get("msg") or values.get("reason") or values.get("message") or "")
    if message.startswith("MODULE FAILURE"):
        lines = str(values.get("module_stderr") or "").strip().splitlines()
        return "the module crashed: " + "".join(lines[-1:])
    if values.get("failed_when_result") is True:
        return "its failed_when condition holds. " + message
    return message


def debug_text(values):
    if "censored" in values:
        return ""
    if isinstance(values.get("results"), list):
        return "\n".join(debug_text(item) for item in values["results"] if isinstance(item, dict) and not item.get("skipped"))
    if "msg" in values:
        return str(values["msg"])
    return json.dumps({k: v for k, v in values.items() if not k.startswith("_ansible") and k != "changed"}, default=str)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "operon_events"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        # A playbook that a task starts must not inherit it.
        fd = os.environ.pop("OPERON_EVENTS_FD", None)
        self.disabled = fd is None
        if fd is not None:
            os.set_inheritable(int(fd), False)
            self._events = os.fdopen(int(fd), "w", buffering=1, closefd=False)

    def _send(self, **event):
        self._events.write(json.dumps(event) + "\n")

    def _send_task(self, event, task, **more):
        path = (task.get_path() or "").replace(os.getcwd() + os.sep, "", 1)
        self._send(event=event, task=str(task.get_name()), action=str(task.action), path=path, **more)

    def _send_result(self, event, result, describe=None, ignored=False):
        task, host, values = parts(result)
        message = describe(values)[:MESSAGE_LIMIT] if describe else ""
        self._send_task(event, task, host=host.get_name(), message=message, changed=bool(values.get("changed")), ignored=bool(ignored))

    def v2_playbook_on_task_start(self, task, is_conditional):
        self._send_task("playbook_on_task_start", task)

    def v2_playbook_on_handler_task_start(self, task):
        self._send_task("playbook_on_task_start", task)

    def v2_runner_on_ok(self, result):
        self._send_result("runner_on_ok", result, debug_text if parts(result)[0].action in DEBUG_ACTIONS else None)

    def v2_runner_on_skipped(self, result):
        self._send_result("runner_on_skipped", result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._send_result("runner_on_failed", result, explain, ignore_errors)

    def v2_runner_on_unreachable(self, result):
        self._send_result("runner_on_unreachable", result, explain, parts(result)[0].ignore_unreachable)

    def v2_playbook_on_stats(self, stats):
        self._send(event="playbook_on_stats", hosts={host: stats.summarize(host) for host in stats.processed})
