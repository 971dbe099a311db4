"""A sandbox knows its processes by a token in their environment, as a pid may have been reused."""

import sys
from contextlib import suppress

import psutil

from sandbox.waiting import wait_for

TOKEN_VARIABLE = "KUBESPOKE_SANDBOX_TOKEN"


def python(module: str, *arguments: object) -> list[str]:
    # Without -P, a folder named `sandbox` in the working directory would be imported instead.
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def find(pid: int, token: str) -> psutil.Process | None:
    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        if process.environ().get(TOKEN_VARIABLE) == token:
            return process
    return None


def has_living_child(parent: psutil.Process, token: str) -> bool:
    with suppress(psutil.Error):
        return any(find(child.pid, token) for child in parent.children())
    return False


def kill_all(token: str) -> None:
    killed: set[psutil.Process] = set()

    def none_left() -> bool:
        found = {process for pid in psutil.pids() if (process := find(pid, token))}
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()  # psutil first checks that the pid still has the same owner
        # A dying process loses its environment long before its mounts and namespaces.
        killed.update(found)
        return not found and not any(map(_alive, killed))

    wait_for("the sandbox's processes to end", none_left, seconds=60)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
