"""One host, from power on to power off."""

import os
import signal
import subprocess
import time
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from sandbox.hosts.console import Console
from sandbox.hosts.devices import add_accelerators, local_disk, raise_xid
from sandbox.hosts.instances import Instance
from sandbox.hosts.volumes import Disk
from sandbox.kernel import syscalls
from sandbox.kernel.cgroups import Cgroup
from sandbox.network.router import Router
from sandbox.processes import python
from sandbox.waiting import wait_for

SHUTDOWN_SECONDS = 120


class Machine:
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
        self.disks: dict[str, Disk] = {}
        self._dev = directory / "dev"
        self._cgroup = cgroup
        self._router = router
        self._deadline: float | None = None
        self._status: int | None = None

        with ExitStack() as undo:
            link = self._link = router.connect(instance.id, [instance.address])
            undo.callback(router.disconnect, link)
            self.route(instance.prefixes)
            console = Console(log)
            undo.callback(console.close)
            self._dev.mkdir(exist_ok=True)
            syscalls.mount("tmpfs", self._dev, "tmpfs", "mode=755")
            undo.callback(syscalls.unmount, self._dev)
            undo.callback(self.plug, {})
            self.plug(volumes)
            add_accelerators(instance, self._dev)
            if disk := local_disk(instance, directory, self._dev):
                undo.callback(disk.unplug)
            undo.callback(cgroup.remove)
            undo.callback(cgroup.kill)
            boot = python(
                "sandbox.hosts.boot", instance.hostname, console.path, *cgroup.directories
            )
            with syscalls.in_network(link.namespace), log.open("a") as errors:
                printed = subprocess.check_output(boot, cwd=directory, stderr=errors, timeout=30)
            self.pid = int(printed)
            self._undo = undo.pop_all()

    @property
    def up(self) -> bool:
        """Whether systemd takes commands, and has not been told to shut down."""
        listening = Path(f"/proc/{self.pid}/root/run/systemd/private")
        return self._deadline is None and not self.halted and self._entered and listening.exists()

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

    @property
    def _entered(self) -> bool:
        """Until then, the root that /proc shows is the real machine's."""
        return Path(f"/proc/{self.pid}/comm").read_text() == "systemd\n"

    def plug(self, volumes: Mapping[str, Path]) -> None:
        """Leaves the host with these volumes and no others."""
        for volume_id in self.disks.keys() - volumes.keys():
            self.disks.pop(volume_id).unplug()
        for volume_id in sorted(volumes.keys() - self.disks.keys()):
            self.disks[volume_id] = Disk(volumes[volume_id], self._dev)

    def route(self, prefixes: Collection[str]) -> None:
        self._router.route(self._link, prefixes)

    def raise_xid(self, code: int) -> None:
        raise_xid(self._dev, code)

    def freeze(self) -> None:
        self._cgroup.freeze()
        self.frozen = True

    def thaw(self) -> None:
        self._cgroup.thaw()
        self.frozen = False

    def shut_down(self) -> None:
        """Presses the power button. A host that cannot answer it counts as halted at once."""
        if self._deadline is None and not self.halted:
            answers = self.up and not self.frozen
            self._deadline = time.monotonic() + (SHUTDOWN_SECONDS if answers else -1)
            os.kill(self.pid, signal.SIGRTMIN + 4)

    def cut_power(self) -> None:
        self._undo.close()
        if self._status is None:
            wait_for("a host's systemd to end", lambda: os.waitpid(self.pid, os.WNOHANG)[0])
            self._status = -signal.SIGKILL
