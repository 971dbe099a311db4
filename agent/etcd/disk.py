"""A member's data volume as a device: its filesystem, and that filesystem's size."""

import os
import re
import subprocess
from pathlib import Path

from agent.boot.host import Host, run
from agent.boot.volume import attach, format_disk, is_blank, mount
from infra.errors import KubespokeError
from infra.plan.spec import ETCD_DATA_DIRECTORY, ETCD_MOUNT

SCRATCH = f"{ETCD_MOUNT}/scratch"
"""For a snapshot on its way to S3. The root disk is too small."""

_REPAIRED = 1  # e2fsck's exit code


def is_unformatted(host: Host) -> bool:
    return not host.path(ETCD_MOUNT).is_mount() and is_blank(attach(host))


def erase(host: Host) -> None:
    format_disk(attach(host), "etcd")


def open_volume(host: Host) -> None:
    """Mounts it. A volume that has been enlarged is checked and filled out first."""
    device = attach(host)
    if not host.path(ETCD_MOUNT).is_mount() and filesystem_gib(host) < _device_gib(device):
        check = subprocess.run(["e2fsck", "-f", "-p", device], capture_output=True, check=False)
        if check.returncode > _REPAIRED:
            raise KubespokeError(f"{device} is damaged: {check.stdout.decode(errors='replace')}")
        run("resize2fs", device)
    mount(host, device, ETCD_MOUNT, ETCD_DATA_DIRECTORY, SCRATCH)


def filesystem_gib(host: Host) -> int:
    command = ["dumpe2fs", "-h", str(attach(host))]
    header = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    if not (found := re.search(r"(?s)Block count: +(\d+).*Block size: +(\d+)", header)):
        raise KubespokeError("the data volume holds no filesystem that can be read")
    return round(int(found[1]) * int(found[2]) / 2**30)


def _device_gib(device: Path) -> int:
    with device.open("rb") as disk:
        return disk.seek(0, os.SEEK_END) >> 30
