"""A node's local NVMe disks, striped into one filesystem for images, scratch and pods' logs.

They keep their data through a reboot, and come back blank after a stop.
"""

import shutil
import subprocess
from pathlib import Path

from agent.boot.host import Host, run
from agent.boot.volume import is_blank
from infra.plan.spec import BINARY_DIRECTORY

LABEL = "kubespoke"
MOUNT = "/var/lib/instance-store"
DIRECTORIES = ("/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")

_DISKS = "nvme-Amazon_EC2_NVMe_Instance_Storage_*"
_ARRAY = "/dev/md100"
_MDADM = f"{BINARY_DIRECTORY}/mdadm"
_DEEP_LEARNING_UNIT, _DEEP_LEARNING_MOUNT = "dlami-nvme.service", "/opt/dlami/nvme"


def use_instance_store(host: Host) -> None:
    if store := _of_the_image(host) or _own(host):
        for directory in map(host.path, DIRECTORIES):
            _bind(store / directory.name, directory)


def _of_the_image(host: Host) -> Path | None:
    """AWS's Deep Learning images stripe the disks themselves, at each boot."""
    if any(host.path("/etc/systemd/system").glob(f"*.wants/{_DEEP_LEARNING_UNIT}")):
        run("systemctl", "start", _DEEP_LEARNING_UNIT)  # which waits for it
    mount = host.path(_DEEP_LEARNING_MOUNT)
    return mount / LABEL if mount.is_mount() else None


def _own(host: Host) -> Path | None:
    if (mount := host.path(MOUNT)).is_mount():
        return mount
    links = host.path("/dev/disk/by-id").glob(_DISKS)
    disks = sorted({link.resolve() for link in links if "-part" not in link.name})
    used = [disk for disk in disks if not is_blank(disk)]
    if foreign := [disk for disk in used if _label(disk).rpartition(":")[2] != LABEL]:
        print(f"{foreign[0]} holds data of the image's, so pods' scratch stays on the root disk")
        return None
    if not disks:
        return None
    device = disks[0] if len(disks) == 1 else _array(host, disks, exists=used == disks)
    if is_blank(device):
        # AWS hands the disks out trimmed, and to discard 30 TB again would take minutes.
        run("mkfs.ext4", "-q", "-L", LABEL, "-m", "0", "-E", "nodiscard", device)
    mount.mkdir(parents=True, exist_ok=True)
    run("mount", "--types=ext4", "--options=noatime", device, mount)
    return mount


def _array(host: Host, disks: list[Path], *, exists: bool) -> Path:
    # An image with an mdadm of its own has assembled it by now, under another name.
    for holder in host.path(f"/sys/class/block/{disks[0].name}/holders").glob("md*"):
        return host.path(f"/dev/{holder.name}")
    array = host.path(_ARRAY)
    if exists:
        run(_MDADM, "--assemble", array, *disks)
    else:
        layout = ("--level=0", f"--raid-devices={len(disks)}", "--homehost=any", f"--name={LABEL}")
        run(_MDADM, "--create", array, "--run", *layout, *disks)
    return array


def _label(disk: Path) -> str:
    """Of its filesystem, or of the array that it is a member of."""
    probe = ["blkid", "--probe", "--match-tag=LABEL", "--output=value", str(disk)]
    return subprocess.run(probe, capture_output=True, text=True, check=False).stdout.strip()


def _bind(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    if not source.exists():
        # An image may come with container images in it.
        shutil.rmtree(partial := source.with_suffix(".partial"), ignore_errors=True)
        source.parent.mkdir(exist_ok=True)
        run("cp", "--archive", target, partial)
        partial.rename(source)
    if not source.samefile(target):
        # Shared, as the kubelet needs, but not with the source, or each pod's mounts would double.
        run("mount", "--bind", "--make-private", "--make-shared", source, target)
