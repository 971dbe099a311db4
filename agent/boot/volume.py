"""A host's data volume: attached by the host itself, and mounted by systemd."""

import subprocess
from pathlib import Path

from botocore.exceptions import ClientError

from agent.boot.aws import MANY_RETRIES
from agent.boot.host import Host, run, wait_for
from agent.boot.services import UNIT_DIRECTORY, give_to_services
from infra.errors import KubespokeError

_NO_SIGNATURE = 2  # blkid's exit code


def attach(host: Host) -> Path:
    volume = host.references.volume
    if volume is None:
        raise KubespokeError("this host's user data names no data volume")
    # NVMe devices are numbered in any order, but the serial is the volume's id.
    device = Path(f"/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_{volume.replace('-', '')}")
    if not device.exists():
        ec2 = host.session.client("ec2", config=MANY_RETRIES)
        try:
            ec2.attach_volume(VolumeId=volume, InstanceId=host.instance_id, Device="/dev/sdf")
        except ClientError as error:
            # It may be on its way to us already. If another host has it, the wait fails.
            if error.response["Error"]["Code"] != "VolumeInUse":
                raise
            print(error)
        wait_for(device, seconds=60)
    return device


def is_blank(device: Path) -> bool:
    probe = subprocess.run(["blkid", "--probe", device], capture_output=True, check=False)
    return probe.returncode == _NO_SIGNATURE


def format_disk(device: Path, label: str) -> None:
    run("mkfs.ext4", "-q", "-L", label, "-m", "0", device)


def mount(host: Host, device: Path, where: str, *directories: str) -> None:
    """The directories, which lie on the volume, belong to the services."""
    unit = f"{where.strip('/').replace('/', '-')}.mount"
    settings = f"[Mount]\nWhat={device}\nWhere={where}\nType=ext4\nOptions=noatime\n"
    host.write(f"{UNIT_DIRECTORY}/{unit}", settings)
    run("systemctl", "daemon-reload")
    run("systemctl", "start", unit)
    for directory in map(host.path, directories):
        directory.mkdir(mode=0o700, exist_ok=True)
        give_to_services(directory)


def grow(device: Path) -> None:
    """Lets the mounted filesystem fill a volume that has been enlarged."""
    run("resize2fs", device)
