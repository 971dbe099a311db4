"""What an operator can have an API host do."""

import ssl
import time

from agent.api.probe import answers
from agent.api.restore_hold import hold
from agent.boot.host import Host
from infra.errors import KubespokeError
from infra.plan import ports

READY_SECONDS = 600


def await_ready(host: Host) -> None:
    url, deadline = (
        f"http://{host.address}:{ports.API_PROBE}/readyz",
        time.monotonic() + READY_SECONDS,
    )
    while not answers(url, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), 10):
        if time.monotonic() > deadline:
            raise KubespokeError(
                f"its API server is not ready after {READY_SECONDS} s; "
                f"`kubespoke logs {host.instance_id}` says why"
            )
        time.sleep(1)


TASKS = {"hold": hold, "await_ready": await_ready}
