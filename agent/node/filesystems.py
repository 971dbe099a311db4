"""A pool's NFS, EFS and Lustre filesystems."""

import shutil
import socket
from collections.abc import Mapping

from agent.boot.host import Host, run
from infra.errors import KubespokeError

# What AWS advises for EFS. A soft mount could lose part of a checkpoint without a word.
_OPTIONS = "vers=4.1,rsize=1048576,wsize=1048576,hard,timeo=600,retrans=2"


def mount_filesystems(host: Host, mounts: Mapping[str, str]) -> None:
    for path, source in mounts.items():
        if not (directory := host.path(path)).is_mount():
            directory.mkdir(parents=True, exist_ok=True)
            run(*mount_command(source, str(directory)))


def mount_command(source: str, directory: str) -> list[str]:
    if "@tcp:" in source:
        if not shutil.which("mount.lustre"):
            raise KubespokeError(
                f"cannot mount {source} at {directory}, as the image has no Lustre client; "
                "install it in the image, or in the pool's `boot_script`"
            )
        # AWS's advice. Without flock, a lock on a checkpoint would fail.
        return ["mount", "--types=lustre", "--options=relatime,flock", source, directory]
    server = source.partition(":")[0]
    try:
        # Given the address, the kernel needs no mount.nfs, which Debian's image lacks.
        options = f"{_OPTIONS},addr={socket.gethostbyname(server)}"
    except OSError as error:
        raise KubespokeError(
            f"cannot mount {source} at {directory}, as {server} has no address: {error}; "
            "check the pool's `mounts`"
        ) from error
    if ".efs." in server:
        # Lets EFS fail over. Other servers may insist on a reserved port.
        options += ",noresvport"
    return ["mount", "--internal-only", "--types=nfs4", f"--options={options}", source, directory]
