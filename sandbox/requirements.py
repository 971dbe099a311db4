"""What a machine must offer before hosts can boot on it."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import psutil

from sandbox.kernel import cgroups
from sandbox.state import DIRECTORY_VARIABLE, state_directory

OLDEST_KERNEL = (5, 10)  # for volatile overlays
NO_OVERLAY_ON = ("overlay", "nfs", "nfs4", "9p", "vfat", "virtiofs", "ecryptfs")


def why_hosts_cannot_boot() -> str | None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"hosts need Linux on x86-64, and this is {platform.system()} {platform.machine()}"
    if os.geteuid() != 0:
        return "hosts need root"
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < OLDEST_KERNEL:
        return f"hosts need Linux 5.10 or later, and this is {platform.release()}"
    if not shutil.which("apt-get"):
        return "the hosts' image is built with apt, which this machine does not have"
    probe = ["unshare", "--mount", "--pid", "--net", "--cgroup", "--fork", "--mount-proc", "true"]
    if subprocess.run(probe, capture_output=True).returncode:
        return "this machine does not let root make namespaces; a container needs --privileged"
    if not os.access("/dev/loop-control", os.W_OK):
        return "volumes need loop devices, and this machine has no /dev/loop-control"
    own = [hierarchy.own for hierarchy in cgroups.hierarchies()]
    if not own or not all(os.access(path, os.W_OK) for path in own):
        return "hosts need cgroups of their own, and /sys/fs/cgroup is missing or read-only"
    if (kind := _filesystem(state_directory())) in NO_OVERLAY_ON:
        return (
            f"hosts' disks cannot lie on {kind}, as {state_directory()} does; "
            f"set {DIRECTORY_VARIABLE} to a directory on a local disk"
        )
    return None


def _filesystem(path: Path) -> str | None:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((kinds[above] for above in (path, *path.parents) if above in kinds), None)
