"""What an operator may have a monitor do."""

from agent.boot.host import Host, run
from agent.boot.services import UNIT_DIRECTORY
from agent.monitor.alertmanager import configure_alertmanager
from infra.errors import KubespokeError
from infra.protocol.monitor import ALERTMANAGER_UNIT


def set_up_receivers(host: Host) -> None:
    """With their secrets as they are now."""
    outcome = configure_alertmanager(host)
    if outcome.changed and host.path(f"{UNIT_DIRECTORY}/{ALERTMANAGER_UNIT}.service").exists():
        run("systemctl", "try-restart", ALERTMANAGER_UNIT)
    if outcome.left_out:
        lines = (f"receiver {name} is left out: {why}" for name, why in outcome.left_out.items())
        raise KubespokeError("\n".join(lines))


TASKS = {"set-up-receivers": set_up_receivers}
