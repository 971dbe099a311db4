"""The operator channel opens first, so that an operator can see why the rest of a boot fails."""

from dataclasses import replace

from agent.boot.host import Host
from agent.boot.install import install
from agent.boot.services import start_services


def open_channel(host: Host) -> None:
    host = replace(host, spec=host.spec.channel())
    install(host)
    start_services(host)
