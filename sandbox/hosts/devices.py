"""What an instance type brings with it: GPUs, EFA devices and a local disk."""

import os
import stat
from pathlib import Path

from infra.errors import KubespokeError
from infra.plan.instance_types import look_up
from sandbox.hosts.instances import Instance
from sandbox.hosts.volumes import Disk

LOCAL_DISK_GIB = 16
FALLEN_OFF = 79
NVIDIA_SMI = Path(__file__).with_name("nvidia_smi.sh").read_text(encoding="utf-8")


def add_accelerators(instance: Instance, dev: Path) -> None:
    """They can be opened, counted and handed to pods. Each is in truth the null device."""
    kind = look_up(instance.type)
    gpus = (f"nvidia{number}" for number in range(kind.gpus if kind else 0))
    for name in (*gpus, *(f"infiniband/uverbs{number}" for number in range(instance.efa_devices))):
        (dev / name).parent.mkdir(exist_ok=True)
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(1, 3))
        (dev / name).chmod(0o666)


def driver_files(instance: Instance) -> dict[str, str]:
    """What an image for that type has of NVIDIA's driver."""
    has_gpus = (kind := look_up(instance.type)) and kind.gpus
    return {"usr/bin/nvidia-smi": NVIDIA_SMI} if has_gpus else {}


def raise_xid(dev: Path, code: int) -> None:
    """On the host's last GPU, in the driver's words. It lasts until the host reboots."""
    if not (gpus := sorted(dev.glob("nvidia[0-9]*"))):
        raise KubespokeError("it has no GPUs")
    address = f"0000:{0x53 + len(gpus) - 1:02x}:00"
    said = "GPU has fallen off the bus." if code == FALLEN_OFF else "a stand-in's error"
    with (dev / "kmsg").open("a", encoding="utf-8") as log:
        log.write(f"4,0,0,-;NVRM: Xid (PCI:{address}): {code}, pid=1, name=python3, {said}\n")
    if code == FALLEN_OFF:
        gpus[-1].unlink()


def local_disk(instance: Instance, directory: Path, dev: Path) -> Disk | None:
    """Only one: an array of several would be the real machine's, and outlive the host."""
    files = local_disk_files(instance, directory)
    return Disk(files[0], dev, "Amazon_EC2_NVMe_Instance_Storage") if files else None


def local_disk_files(instance: Instance, directory: Path) -> list[Path]:
    """Each is named for its serial number."""
    count = kind.disks if (kind := look_up(instance.type)) else 0
    files = [directory / f"AWS{number:X}{instance.id[3:].upper()}" for number in range(count)]
    for file in files:
        file.touch()
        os.truncate(file, LOCAL_DISK_GIB << 30)
    return files


def erase_local_disks(directory: Path) -> None:
    for file in directory.glob("AWS*"):
        file.unlink()
