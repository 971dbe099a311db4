"""Stopping and starting etcd. Only the boot unit starts it, so a start is never a special case."""

import subprocess
from contextlib import suppress

from agent.boot.host import Host, run
from agent.boot.services import UNIT_DIRECTORY
from infra.plan.spec import BOOT_UNIT

BOOT_SECONDS = 300


def stop(host: Host) -> None:
    run("systemctl", "stop", BOOT_UNIT)  # first, or a boot under way would start etcd again
    for unit in host.spec.without_channel().units:
        if host.path(f"{UNIT_DIRECTORY}/{unit}.service").exists():
            run("systemctl", "stop", unit)


def start(host: Host) -> None:
    run("systemctl", "restart", BOOT_UNIT)


def await_boot(host: Host) -> None:
    """Until the boot has ended, well or badly."""
    with suppress(subprocess.TimeoutExpired):
        command = ["systemctl", "start", BOOT_UNIT]
        subprocess.run(command, capture_output=True, timeout=BOOT_SECONDS, check=False)
