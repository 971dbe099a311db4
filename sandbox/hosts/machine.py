"""One host, from power on to power off."""

import os
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from sandbox.hosts.instances import Instance
from sandbox.kernel.cgroups import Cgroup
from sandbox.network.router import Router
from sandbox.waiting import wait_for

SHUTDOWN_SECONDS = 120


class Plugged(Protocol):
    def unplug(self) -> None: ...


class Machine(ABC):
    def __init__(
        self,
        instance: Instance,
        *,
        directory: Path,
        log: Path,
        cgroup: Cgroup,
        router: Router,
        volumes: Mapping[str, Path],
    ) -> None:
        self.instance = instance
        self.restarts = instance.restarts
        self.frozen = False
        self.disks: dict[str, Plugged] = {}
        self._directory = directory
        self._log = log
        self._cgroup = cgroup
        self._router = router
        self._deadline: float | None = None
        self._status: int | None = None

        with ExitStack() as undo:
            self._link = router.connect(instance.id, [instance.address])
            undo.callback(router.disconnect, self._link)
            self.route(instance.prefixes)
            self.pid = self._power_on(undo, volumes)
            self._undo = undo.pop_all()

    @property
    def up(self) -> bool:
        """Whether it has started, and has not been told to shut down."""
        return self._deadline is None and not self.halted and self._started

    @property
    def halted(self) -> bool:
        if self._status is None:
            ended, status = os.waitpid(self.pid, os.WNOHANG)
            self._status = os.waitstatus_to_exitcode(status) if ended else None
        overdue = self._deadline is not None and time.monotonic() > self._deadline
        return self._status is not None or overdue

    @property
    def powered_itself_off(self) -> bool:
        # The kernel reports a namespace's power-off as SIGINT, and its reboot as SIGHUP.
        return self._deadline is None and self._status in (0, -signal.SIGINT)

    def plug(self, volumes: Mapping[str, Path]) -> None:
        """Leaves the host with these volumes and no others."""
        for volume_id in self.disks.keys() - volumes.keys():
            self.disks.pop(volume_id).unplug()
        for volume_id in sorted(volumes.keys() - self.disks.keys()):
            self.disks[volume_id] = self._plug(volumes[volume_id])

    def route(self, prefixes: Collection[str]) -> None:
        self._router.route(self._link, prefixes)

    def freeze(self) -> None:
        self._cgroup.freeze()
        self.frozen = True

    def thaw(self) -> None:
        self._cgroup.thaw()
        self.frozen = False

    def shut_down(self) -> None:
        """A host that cannot answer its power button counts as halted at once."""
        if self._deadline is None and not self.halted:
            answers = self.up and not self.frozen
            self._deadline = time.monotonic() + (SHUTDOWN_SECONDS if answers else -1)
            self._press_power_button()

    def cut_power(self) -> None:
        self._undo.close()
        if self._status is None:
            wait_for("a host to end", lambda: os.waitpid(self.pid, os.WNOHANG)[0])
            self._status = -signal.SIGKILL

    @abstractmethod
    def raise_xid(self, code: int) -> None: ...

    @abstractmethod
    def _power_on(self, undo: ExitStack, volumes: Mapping[str, Path]) -> int:
        """The child of the supervisor that ends with the host."""

    @property
    @abstractmethod
    def _started(self) -> bool: ...

    @abstractmethod
    def _plug(self, volume: Path) -> Plugged: ...

    @abstractmethod
    def _press_power_button(self) -> None: ...
