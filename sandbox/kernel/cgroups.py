"""The sandbox's own cgroups, in every hierarchy: v1, v2 or both."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sandbox.waiting import wait_for

ROOT = Path("/sys/fs/cgroup")
KUBELET_NEEDS = {"cpu", "memory", "pids"}


@dataclass(frozen=True, kw_only=True)
class Hierarchy:
    mount: Path
    controllers: str
    """Empty for v2."""
    own: Path
    """The cgroup that this process is in."""

    @property
    def home(self) -> Path:
        """Where a sandbox puts its cgroup.

        Under v2, a cgroup that holds processes hands no controller down, so the caller's own will
        seldom do. The nearest ancestor that already hands down what a kubelet needs is taken.
        """

        def lacking(directory: Path) -> int:
            control = directory / "cgroup.subtree_control"
            return len(KUBELET_NEEDS - set(control.read_text().split() if control.exists() else ()))

        upwards = (self.own, *self.own.parents)
        return min((each for each in upwards if each.is_relative_to(self.mount)), key=lacking)


def hierarchies() -> list[Hierarchy]:
    process = Path("/proc/self")
    return parse((process / "cgroup").read_text(), (process / "mountinfo").read_text())


def parse(memberships: str, mountinfo: str) -> list[Hierarchy]:
    own = dict(line.split(":", 2)[1:] for line in memberships.splitlines())
    found = {}
    for line in mountinfo.splitlines():
        _, _, _, top, mount, *_, kind, _, options = line.split(" ")
        for controllers, path in own.items():
            v1 = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            v2 = kind == "cgroup2" and not controllers
            if (v1 or v2) and Path(mount).is_relative_to(ROOT) and Path(path).is_relative_to(top):
                found[controllers] = Hierarchy(
                    mount=Path(mount),
                    controllers=controllers,
                    own=mount / Path(path).relative_to(top),
                )
    return list(found.values())


@dataclass(frozen=True)
class Cgroup:
    """One group of processes: a directory in each hierarchy."""

    directories: tuple[Path, ...]

    def child(self, name: str) -> "Cgroup":
        return Cgroup(tuple(directory / name for directory in self.directories))

    def create(self) -> None:
        for directory in self.directories:
            directory.mkdir(exist_ok=True)
            if (directory / "tasks").exists():
                # A v1 cpuset takes no process until it has been given processors and memory.
                for setting in (directory / "cpuset.cpus", directory / "cpuset.mems"):
                    if setting.exists() and not setting.read_text().strip():
                        setting.write_text((directory.parent / setting.name).read_text())

    def delegate(self) -> None:
        """Under v2, hands its controllers down to its children. It must hold no process itself."""
        for offered in self._files("cgroup.controllers"):
            for controller in offered.read_text().split():
                with offered.with_name("cgroup.subtree_control").open("a") as control:
                    control.write(f"+{controller}\n")

    def join(self) -> None:
        self.create()
        for directory in self.directories:
            (directory / "cgroup.procs").write_text("0")

    def freeze(self) -> None:
        if switch := next(iter(self._files("cgroup.freeze")), None):
            switch.write_text("1")
            report, frozen = switch.with_name("cgroup.events"), "frozen 1"
        else:
            report, frozen = self._files("freezer.state")[0], "FROZEN"
            report.write_text(frozen)
        wait_for("the processes to freeze", lambda: frozen in report.read_text())

    def thaw(self) -> None:
        for name, thawed in (("cgroup.freeze", "0"), ("freezer.state", "THAWED")):
            for switch in self._files(name):
                switch.write_text(thawed)

    def kill(self) -> None:
        def empty() -> bool:
            members = self._members()
            for directory, pid in members:
                with suppress(OSError):
                    _kill_if_member(directory, pid)
            # Under v1, a frozen process does not even die. It is thawed after the signal, so
            # that it runs no further.
            with suppress(OSError):
                Cgroup(tuple(self._tree())).thaw()
            return not members

        wait_for("a cgroup's processes to end", empty, seconds=60)

    def remove(self) -> None:
        def gone() -> bool:
            for directory in self._tree():
                with suppress(OSError):
                    directory.rmdir()
            return not self._tree()

        wait_for("cgroups to fall empty", gone)

    def _files(self, name: str) -> list[Path]:
        return [path for directory in self.directories if (path := directory / name).exists()]

    def _tree(self) -> list[Path]:
        """Children before their parents."""
        return [Path(path) for top in self.directories for path, *_ in os.walk(top, topdown=False)]

    def _members(self) -> list[tuple[Path, int]]:
        return [(directory, pid) for directory in self._tree() for pid in _pids(directory)]


def _pids(directory: Path) -> list[int]:
    try:
        # v2 lists a process of another pid namespace as 0.
        return [pid for pid in map(int, (directory / "cgroup.procs").read_text().split()) if pid]
    except OSError:
        return []


def _kill_if_member(directory: Path, pid: int) -> None:
    """Takes hold of the process first, so that a pid reused since the listing is not hit."""
    process = os.pidfd_open(pid)
    try:
        if pid in _pids(directory):
            signal.pidfd_send_signal(process, signal.SIGKILL)
    finally:
        os.close(process)
