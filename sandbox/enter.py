"""Runs a command on the operator's machine or on a host, as if it had been started directly."""

import os
import signal
import sys
import warnings  # noqa: F401  # execvp imports it, by when the files in sight are the host's
from pathlib import Path
from typing import NoReturn

from sandbox.kernel import syscalls
from sandbox.kernel.cgroups import Cgroup
from sandbox.kernel.syscalls import Mount, Namespace
from sandbox.state import State

FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}


def as_operator(state: State, cgroup: Cgroup, network: Path, argv: list[str]) -> NoReturn:
    cgroup.child("operator").join()
    syscalls.enter(os.open(network, os.O_RDONLY))
    syscalls.unshare(Namespace.MOUNT)
    syscalls.mount("none", "/", flags=Mount.RECURSIVE | Mount.SLAVE)
    for name in ("resolv.conf", "nsswitch.conf"):
        if Path("/etc", name).exists():
            syscalls.mount(state / "etc" / name, f"/etc/{name}", flags=Mount.BIND)
    _become(argv)


def on_host(cgroup: Cgroup, init: Path, argv: list[str]) -> NoReturn:
    pid_namespace, *others = [
        os.open(init / "ns" / name, os.O_RDONLY)
        for name in ("pid", "cgroup", "ipc", "uts", "net", "mnt")
    ]
    signal.pthread_sigmask(signal.SIG_BLOCK, {*FORWARDED, signal.SIGCHLD})
    syscalls.enter(pid_namespace)  # holds only for children, hence the fork
    if child := os.fork():
        _stand_in_for(child)
    syscalls.die_with_parent()
    cgroup.child("exec").join()
    for namespace in others:
        syscalls.enter(namespace)
    syscalls.drop_machine_wide_capabilities()
    os.chdir("/root")
    _become(argv)


def _stand_in_for(child: int) -> NoReturn:
    while True:
        received = signal.sigwaitinfo({*FORWARDED, signal.SIGCHLD})
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                break
        elif received.si_code <= 0:  # from a process; the terminal's reach the child by themselves
            os.kill(child, received.si_signo)
    code = os.waitstatus_to_exitcode(status)
    if code < 0:
        _reset_signals()
        os.kill(os.getpid(), -code)
    os._exit(code)


def _become(argv: list[str]) -> NoReturn:
    _reset_signals()
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _reset_signals() -> None:
    for changed_by_python in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(changed_by_python, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def main(machine: str, directory: str, namespaces: str, *argv: str) -> None:
    state = State(Path(directory))
    if not (claim := state.claim):
        sys.exit("the sandbox is gone")
    cgroup = Cgroup(tuple(map(Path, claim.cgroups)))
    try:
        if machine == "operator":
            as_operator(state, cgroup, Path(namespaces), list(argv))
        on_host(cgroup.child(machine), Path(namespaces), list(argv))
    except OSError as error:
        sys.exit(f"cannot enter {machine}, which may just have gone down: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
