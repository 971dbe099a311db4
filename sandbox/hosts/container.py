"""A host that is systemd in namespaces, on this machine's kernel."""

import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from sandbox.hosts.console import Console
from sandbox.hosts.devices import add_accelerators, local_disk, raise_xid
from sandbox.hosts.machine import Machine
from sandbox.hosts.volumes import Disk
from sandbox.kernel import syscalls
from sandbox.processes import python


class Container(Machine):
    def raise_xid(self, code: int) -> None:
        raise_xid(self._dev, code)

    def _power_on(self, undo: ExitStack, volumes: Mapping[str, Path]) -> int:
        console, cgroup = Console(self._log), self._cgroup
        undo.callback(console.close)
        self._dev.mkdir(exist_ok=True)
        syscalls.mount("tmpfs", self._dev, "tmpfs", "mode=755")
        undo.callback(syscalls.unmount, self._dev)
        undo.callback(self.plug, {})
        self.plug(volumes)
        add_accelerators(self.instance, self._dev)
        if disk := local_disk(self.instance, self._directory, self._dev):
            undo.callback(disk.unplug)
        undo.callback(cgroup.remove)
        undo.callback(cgroup.kill)
        boot = python(
            "sandbox.hosts.boot", self.instance.hostname, console.path, *cgroup.directories
        )
        with syscalls.in_network(self._link.namespace), self._log.open("a") as errors:
            return int(
                subprocess.check_output(boot, cwd=self._directory, stderr=errors, timeout=30)
            )

    @property
    def _dev(self) -> Path:
        return self._directory / "dev"

    @property
    def _started(self) -> bool:
        """Whether systemd takes commands. Until it runs, /proc shows the real machine's root."""
        entered = Path(f"/proc/{self.pid}/comm").read_text() == "systemd\n"
        return entered and Path(f"/proc/{self.pid}/root/run/systemd/private").exists()

    def _plug(self, volume: Path) -> Disk:
        return Disk(volume, self._dev)

    def _press_power_button(self) -> None:
        os.kill(self.pid, signal.SIGRTMIN + 4)
