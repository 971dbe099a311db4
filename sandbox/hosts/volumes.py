"""Volumes: sparse files that outlive instances, shown to a host as NVMe disks."""

import itertools
import os
from collections.abc import Collection
from pathlib import Path

from sandbox.hosts.instances import Volume
from sandbox.kernel import loop_devices


class Volumes:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        directory.mkdir()

    def file(self, volume: Volume) -> Path:
        file = self._directory / volume.id
        if not file.exists() or file.stat().st_size < volume.gibibytes << 30:
            file.touch()
            os.truncate(file, volume.gibibytes << 30)
        return file

    def erase(self, volume_id: str) -> None:
        (self._directory / volume_id).unlink(missing_ok=True)

    def keep_only(self, volume_ids: Collection[str]) -> None:
        for file in self._directory.iterdir():
            if file.name not in volume_ids:
                file.unlink()


class Disk:
    """A volume while it is plugged into a host, named as udev names it on AWS."""

    def __init__(self, file: Path, dev: Path, model: str = "Amazon_Elastic_Block_Store") -> None:
        nodes = (dev / f"nvme{number}n1" for number in itertools.count(1))
        self._node = next(node for node in nodes if not node.exists())
        self._device = loop_devices.attach(file, self._node)
        serial = file.name.replace("-", "")
        self._link = dev / "disk/by-id" / f"nvme-{model}_{serial}"
        self._link.parent.mkdir(parents=True, exist_ok=True)
        self._link.symlink_to(f"../../{self._node.name}")

    def unplug(self) -> None:
        self._link.unlink(missing_ok=True)
        self._node.unlink(missing_ok=True)
        os.close(self._device)
