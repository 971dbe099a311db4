"""Limits that follow the machine's size. It measures itself, so they suit any type."""

import os
from dataclasses import dataclass
from typing import Self

from agent.boot.host import Host, run
from infra.protocol.node import SYSCTL_FILE

_MIB = 2**20
_SIZED_FILE = "/etc/sysctl.d/89-kubespoke-size.conf"


@dataclass(frozen=True, kw_only=True)
class Size:
    cpus: int
    memory_bytes: int

    @classmethod
    def of_this_machine(cls) -> Self:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        return cls(cpus=os.cpu_count() or 1, memory_bytes=memory)

    def kube_reserved(self) -> dict[str, str]:
        """What pods leave to the system, whose page tables and drivers grow with the machine."""
        return {
            "cpu": f"{max(100, 70 + self.cpus * 5 // 2)}m",
            "memory": f"{768 + self.memory_bytes // _MIB // 200}Mi",
            "ephemeral-storage": "1Gi",
        }

    def sysctls(self) -> dict[str, int]:
        return {
            # Data loaders map a file for each tensor that they share.
            "vm.max_map_count": max(2**20, self.memory_bytes // 2**17),
            # A watch pins about 1 KiB, so at most 1% of the memory.
            "fs.inotify.max_user_watches": max(2**19, self.memory_bytes // 100 // 1024),
            "fs.inotify.max_user_instances": max(8192, 128 * self.cpus),
        }


def set_sysctls(host: Host) -> None:
    sized = "".join(f"{k} = {v}\n" for k, v in Size.of_this_machine().sysctls().items())
    host.write(_SIZED_FILE, sized)
    host.write(SYSCTL_FILE, host.spec.files[SYSCTL_FILE])
    run("sysctl", "--ignore", "--load", _SIZED_FILE, SYSCTL_FILE)
