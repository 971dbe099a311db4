"""What an operator can have an API host do."""

from typing import Any

from agent.api.probe import answers
from agent.api.restore_hold import hold
from agent.api.shared_keys import shared_key_files
from agent.boot.host import Host
from agent.boot.renewal import reload_keys
from infra.errors import KubespokeError
from infra.plan.spec import SHARED_KEY_IDS_FILE
from infra.protocol.api_host import PROBE_UNIT
from infra.protocol.channel import TAKE_UP_KEYS
from infra.waiting import poll

READY_SECONDS = 600


def await_ready(host: Host) -> None:
    url = f"http://{host.address}:{host.spec.units[PROBE_UNIT].flags['port']}/readyz"
    if not any(answers(url, None, 10) for _ in poll(READY_SECONDS)):
        raise KubespokeError(
            f"its API server is not ready after {READY_SECONDS} s; "
            f"`kubespoke logs {host.instance_id}` says why"
        )


def reload_all_keys(host: Host) -> dict[str, Any]:
    # The first shared keys are the boot's to write.
    if host.path(SHARED_KEY_IDS_FILE).exists():
        return reload_keys(host, shared_key_files)
    return reload_keys(host)


TASKS = {"hold": hold, "await_ready": await_ready, TAKE_UP_KEYS: reload_all_keys}
