"""The system calls that Python 3.11 lacks."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntFlag
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)

_SYS_PIVOT_ROOT = 155
_PR_SET_PDEATHSIG = 1
_PR_CAPBSET_DROP = 24
_MNT_DETACH = 2

# No namespace confines what these allow.
_MACHINE_WIDE_CAPABILITIES = {
    "sys_module": 16,
    "sys_rawio": 17,
    "sys_time": 25,
    "audit_control": 30,
    "mac_override": 32,
    "mac_admin": 33,
    "syslog": 34,
    "wake_alarm": 35,
    "audit_read": 37,
}


class Namespace(IntFlag):
    MOUNT = 0x00020000
    CGROUP = 0x02000000
    UTS = 0x04000000
    IPC = 0x08000000
    PID = 0x20000000
    NETWORK = 0x40000000


class Mount(IntFlag):
    READ_ONLY = 0x1
    REMOUNT = 0x20
    BIND = 0x1000
    RECURSIVE = 0x4000
    SLAVE = 0x80000
    SHARED = 0x100000


def unshare(namespaces: Namespace) -> None:
    _call("unshare", int(namespaces))


def enter(namespace: int) -> None:
    _call("setns", namespace, 0)


@contextmanager
def in_network(namespace: Path | None) -> Iterator[None]:
    """Moves this thread, and what it starts, to a network namespace. None makes a new one."""
    with Path("/proc/thread-self/ns/net").open("rb") as home:
        if namespace is None:
            unshare(Namespace.NETWORK)
        else:
            with namespace.open("rb") as away:
                enter(away.fileno())
        try:
            yield
        finally:
            enter(home.fileno())


def mount(
    source: Path | str, target: Path | str, kind: str = "", options: str = "", flags: int = 0
) -> None:
    arguments = map(os.fsencode, (source, target, kind))
    _call("mount", *arguments, ctypes.c_ulong(flags), options.encode() or None)


def make_read_only(target: Path | str) -> None:
    mount("none", target, flags=Mount.REMOUNT | Mount.BIND | Mount.READ_ONLY)


def unmount(target: Path | str) -> None:
    _call("umount2", os.fsencode(target), _MNT_DETACH)


def make_working_directory_the_root() -> None:
    _call("syscall", ctypes.c_long(_SYS_PIVOT_ROOT), b".", b".")
    unmount(".")  # the old root, which pivot_root left on top of the new one
    os.chdir("/")


def die_with_parent() -> None:
    _call("prctl", _PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def drop_machine_wide_capabilities() -> None:
    for capability in _MACHINE_WIDE_CAPABILITIES.values():
        _call("prctl", _PR_CAPBSET_DROP, ctypes.c_ulong(capability))


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments) == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}{arguments}: {os.strerror(number)}")
