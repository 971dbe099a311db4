"""A host's firmware: makes its namespaces and mounts, starts systemd, prints its pid and leaves.

It starts in the host's directory and network namespace. systemd is then adopted by the supervisor.
"""

import os
import shutil
import socket
import stat
import sys
import uuid
from pathlib import Path
from typing import NoReturn

from sandbox.kernel import cgroups, syscalls
from sandbox.kernel.syscalls import Mount, Namespace, mount

CHARACTER_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
}
DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
    "ptmx": "pts/ptmx",
}
MACHINE_WIDE = ("proc/sys", "proc/sysrq-trigger", "proc/irq", "proc/bus", "proc/fs", "proc/acpi")
# A node must be able to set these, so it is given plain files in their place.
STAND_INS = (
    "fs/inotify/max_user_instances",
    "fs/inotify/max_user_watches",
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/max_map_count",
    "vm/nr_hugepages",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)
# Containers' own overlays cannot be stacked on an overlay.
PLAIN_DIRECTORIES = ("containerd", "kubelet")


def main(hostname: str, console: str, *cgroup: str) -> None:
    hierarchies = cgroups.hierarchies()
    cgroups.Cgroup(tuple(map(Path, cgroup))).join()
    syscalls.unshare(Namespace.PID)
    if pid := os.fork():
        print(pid, flush=True)
        os._exit(0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.setsid()
    syscalls.unshare(Namespace.MOUNT | Namespace.UTS | Namespace.IPC | Namespace.CGROUP)
    socket.sethostname(hostname)
    _mount_root()
    _mount_devices(console)
    _mount_kernel()
    _mount_cgroups(hierarchies)
    _run_systemd()


def _mount_root() -> None:
    # A volatile overlay never syncs, which would flush the whole of the real machine's disk. It
    # marks its work directory as unfit for another mount.
    shutil.rmtree("work", ignore_errors=True)
    Path("work").mkdir()
    _mount_new("overlay", "root", "lowerdir=image,upperdir=disk,workdir=work,volatile")
    os.chdir("root")
    _mount_new("tmpfs", "run", "mode=755")
    for name in PLAIN_DIRECTORIES:
        plain, shown = Path("../plain", name), Path("var/lib", name)
        for directory in (plain, shown):
            directory.mkdir(parents=True, exist_ok=True)
        mount(plain, shown, flags=Mount.BIND)


def _mount_devices(console: str) -> None:
    mount("../dev", "dev", flags=Mount.BIND)  # the supervisor plugs volumes in there
    for name, numbers in CHARACTER_DEVICES.items():
        os.mknod(f"dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        Path("dev", name).chmod(0o666)
    for name, target in DEVICE_LINKS.items():
        Path("dev", name).symlink_to(target)
    Path("dev/kmsg").touch(0o644)  # a plain file, since the real one is the real machine's log
    Path("dev/console").touch()
    mount(console, "dev/console", flags=Mount.BIND)
    _mount_new("devpts", "dev/pts", "newinstance,ptmxmode=0666,mode=620,gid=5")
    _mount_new("tmpfs", "dev/shm", "mode=1777")


def _mount_kernel() -> None:
    _mount_new("proc", "proc")
    mount("proc/sys/net", "proc/sys/net", flags=Mount.BIND)  # the host's own, so left writable
    Path("run/boot_id").write_text(f"{uuid.uuid4()}\n")  # how programs notice a reboot
    mount("run/boot_id", "proc/sys/kernel/random/boot_id", flags=Mount.BIND)
    for setting in filter(Path.exists, (Path("proc/sys", name) for name in STAND_INS)):
        shutil.copyfile(setting, stand_in := Path("run", setting.name))
        mount(stand_in, setting, flags=Mount.BIND)
    for path in filter(os.path.exists, MACHINE_WIDE):
        mount(path, path, flags=Mount.BIND | Mount.RECURSIVE)
        syscalls.make_read_only(path)
    _mount_new("sysfs", "sys")
    syscalls.make_read_only("sys")


def _mount_cgroups(hierarchies: list[cgroups.Hierarchy]) -> None:
    only_v2 = any(hierarchy.mount == cgroups.ROOT for hierarchy in hierarchies)
    if not only_v2:
        _mount_new("tmpfs", "sys/fs/cgroup", "mode=755")
    # In the cgroup namespace, each of these shows the host's own cgroup as the top.
    for hierarchy in hierarchies:
        kind = "cgroup" if hierarchy.controllers else "cgroup2"
        _mount_new(kind, f".{hierarchy.mount}", hierarchy.controllers)
    if not only_v2:
        # Or systemd would mount the other hierarchies, in which it has no cgroup of its own.
        syscalls.make_read_only("sys/fs/cgroup")


def _mount_new(kind: str, target: str, options: str = "") -> None:
    Path(target).mkdir(exist_ok=True)
    mount(kind, target, kind, options)


def _run_systemd() -> NoReturn:
    syscalls.make_working_directory_the_root()
    mount("none", "/", flags=Mount.RECURSIVE | Mount.SHARED)  # as systemd does on real hardware
    syscalls.drop_machine_wide_capabilities()
    os.execve(
        "/lib/systemd/systemd", ["/sbin/init", "--show-status=no"], {"container": "kubespoke"}
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
