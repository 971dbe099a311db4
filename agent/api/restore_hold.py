"""Keeps Kubernetes stopped on this host for as long as a restore lasts.

A server that ran through one would answer from caches of a history that is gone.
"""

import time
from contextlib import suppress
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError

from agent.api.shared_keys import install_shared_keys
from agent.boot.aws import FEW_RETRIES
from agent.boot.host import Host, run
from agent.boot.services import UNIT_DIRECTORY, start_services
from infra.errors import KubespokeError
from infra.plan.spec import BOOT_UNIT, CONFIG_DIRECTORY
from infra.protocol.maintenance import read_marker

POLL_SECONDS = 2
_HELD = f"{CONFIG_DIRECTORY}/held"


def wait_out_restore(host: Host) -> None:
    """A part of the boot, just before the services start."""
    s3, held = host.session.client("s3", config=FEW_RETRIES), host.path(_HELD)

    def restoring() -> bool:
        try:
            return read_marker(s3, host.references.bucket) is not None
        except (BotoCoreError, ClientError) as error:
            if not (held.exists() or _installed(host)):
                raise  # nobody has told a new host of a restore, so it boots again until it knows
            # An outage of S3 must neither keep a rebooted server down, nor free a held one.
            print(f"cannot tell whether etcd is being restored: {error}")
            return held.exists()

    if restoring():
        print("Kubernetes stays stopped until `kubespoke etcd restore` has finished")
        host.write(_HELD, "")
        # The healer among them, which keeps a new host's launch from timing out.
        others = {k: v for k, v in host.spec.units.items() if k not in _kubernetes(host)}
        start_services(replace(host, spec=replace(host.spec, units=others)))
        while restoring():
            time.sleep(POLL_SECONDS)
    if held.exists():
        install_shared_keys(host, afresh=True)  # a restore may have brought back a dropped key
        held.unlink()


def hold(host: Host) -> None:
    """Stops Kubernetes, and boots again. That boot waits for the marker to go."""
    host.write(_HELD, "")
    run("systemctl", "stop", BOOT_UNIT)
    for unit in _installed(host):
        # No draining: whatever it acknowledged from now on would be lost.
        run("systemctl", "stop", "--no-block", unit)
        with suppress(KubespokeError):  # it may have ended already
            run("systemctl", "kill", "--signal=KILL", unit)
        run("systemctl", "stop", unit)
    run("systemctl", "start", "--no-block", BOOT_UNIT)


def _installed(host: Host) -> list[str]:
    """Those of Kubernetes' units that this host has started before."""
    units = host.path(UNIT_DIRECTORY)
    return [name for name in _kubernetes(host) if (units / f"{name}.service").exists()]


def _kubernetes(host: Host) -> list[str]:
    return [name for name in host.spec.units if name.startswith("kube-")]
