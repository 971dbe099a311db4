"""The operator channel opens first, so that an operator can see why the rest of a boot fails."""

from dataclasses import replace

from agent.boot.certificates import install_leaves, unusable_leaves
from agent.boot.host import Host
from agent.boot.install import install
from agent.boot.services import start_services
from agent.boot.timer import start_timer
from infra.plan.spec import INSTANCE_ID_FILE


def open_channel(host: Host) -> None:
    host.write(INSTANCE_ID_FILE, host.instance_id)
    # All that the issuer signs comes in one request, so that a join costs it one STS call.
    needed = unusable_leaves(host)
    install_leaves(host, {name: each for name, each in needed.items() if each.profile})
    host = replace(host, spec=host.spec.channel())
    install(host)
    start_services(host)
    start_timer(host)
