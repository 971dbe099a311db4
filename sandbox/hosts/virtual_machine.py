"""A host that is a QEMU machine, with a kernel of its own.

It is emulated, since nested KVM can open and then fail in the middle of a boot.
"""

import base64
import json
import os
import subprocess
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from infra.errors import KubespokeError
from infra.plan.instance_types import look_up
from sandbox.hosts import vm_image
from sandbox.hosts.devices import local_disk_files
from sandbox.hosts.machine import Machine
from sandbox.kernel.syscalls import in_network
from sandbox.network.addresses import DHCP, ROUTER
from sandbox.network.router import INTERFACE, ip
from sandbox.toolchain.images import NETWORK, Images

ROOT_DISK = "root.qcow2"


@dataclass(frozen=True)
class _Volume:
    unplug: Callable[[], None]


class VirtualMachine(Machine):
    def raise_xid(self, code: int) -> None:
        raise KubespokeError("it has a real kernel log; write to that from `kubespoke shell`")

    def _power_on(self, undo: ExitStack, volumes: Mapping[str, Path]) -> int:
        self._directory.mkdir(parents=True, exist_ok=True)
        if not (root := self._directory / ROOT_DISK).exists():
            overlay = ["-f", "qcow2", "-F", "raw", "-b", str(vm_image.path()), str(root)]
            subprocess.run(["qemu-img", "create", "-q", *overlay], check=True)
        self._cgroup.create()
        undo.callback(self._cgroup.remove)
        undo.callback(self._cgroup.kill)
        with in_network(self._link.namespace):
            ip(
                f"address flush dev {INTERFACE}",
                "tuntap add tap0 mode tap",
                "link add bridge0 up type bridge",
                f"address add {DHCP}/32 dev bridge0",
                *(f"link set {port} up master bridge0" for port in (INTERFACE, "tap0")),
            )
            dhcp = self._start(self._dnsmasq())
            undo.callback(dhcp.wait)
            undo.callback(dhcp.kill)
            self._qemu = self._start(list(self._command(volumes)))
        self._tell("qmp_capabilities")
        self.disks = {id_: self._unplugger(file) for id_, file in volumes.items()}
        return self._qemu.pid

    @property
    def _started(self) -> bool:
        return True

    def _plug(self, volume: Path) -> _Volume:
        self._tell("blockdev-add", _backend(volume))
        self._tell("device_add", _nvme(volume))
        return self._unplugger(volume)

    def _unplugger(self, volume: Path) -> _Volume:
        return _Volume(lambda: self._tell("device_del", {"id": _nvme(volume)["id"]}))

    def _press_power_button(self) -> None:
        self._tell("system_powerdown")

    def _tell(self, command: str, arguments: Mapping[str, object] = {}) -> None:
        """In QMP. Its answers go to the log."""
        assert self._qemu.stdin
        with suppress(BrokenPipeError):
            line = json.dumps({"execute": command, "arguments": arguments})
            os.write(self._qemu.stdin.fileno(), f"{line}\n".encode())

    def _start(self, argv: list[str]) -> subprocess.Popen[bytes]:
        with self._log.with_suffix(".qemu").open("a") as log:
            process = subprocess.Popen(
                argv, cwd=self._directory, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        for directory in self._cgroup.directories:
            (directory / "cgroup.procs").write_text(str(process.pid))
        return process

    def _dnsmasq(self) -> list[str]:
        address = self.instance.address
        return [
            *Images(appliances=NETWORK.path).appliance("dnsmasq"),
            *("--no-daemon", "--conf-file=/dev/null", "--port=0", "--leasefile-ro", "--no-ping"),
            f"--shared-network=bridge0,{address}",
            f"--dhcp-range={address},static,255.255.0.0,infinite",
            f"--dhcp-host={self.instance.mac},{address},infinite",
            "--dhcp-option=option:netmask,255.255.255.255",
            f"--dhcp-option=option:router,{ROUTER}",
            f"--dhcp-option=option:dns-server,{ROUTER}",
            f"--dhcp-option=option:classless-static-route,{ROUTER}/32,0.0.0.0,0.0.0.0/0,{ROUTER}",
        ]

    def _command(self, volumes: Mapping[str, Path]) -> Iterator[str]:
        instance, boot = self.instance, vm_image.TREE.path / "boot"
        yield from ("qemu-system-x86_64", "-nodefaults", "-display", "none", "-qmp", "stdio")
        yield from ("-accel", "tcg", "-cpu", "Westmere", "-smp", "2", "-m", "4G")
        yield from ("-kernel", str(max(boot.glob("vmlinuz-*"))))
        yield from ("-initrd", str(max(boot.glob("initrd.img-*"))))
        yield from ("-append", "root=LABEL=root rw console=ttyS0 quiet mitigations=off")
        console = str(self._log).replace(",", ",,")
        yield from ("-chardev", f"file,id=log,append=on,path={console}", "-serial", "chardev:log")
        # By these cloud-init knows EC2, and asks for a token.
        serial = f"ec2{str(uuid.uuid5(uuid.NAMESPACE_DNS, instance.id))[3:]}"
        yield from ("-smbios", f"type=1,manufacturer=Amazon EC2,uuid={serial},serial={serial}")
        gpus = range(kind.gpus if (kind := look_up(instance.type)) else 0)
        devices = "".join(f"c /dev/nvidia{number} 0666 - - - 1:3\n" for number in gpus) + "\n"
        credential = f"tmpfiles.extra={base64.b64encode(devices.encode()).decode()}"
        yield from ("-smbios", f"type=11,value=io.systemd.credential.binary:{credential}")
        yield from ("-netdev", "tap,id=net,ifname=tap0,script=no,downscript=no")
        yield from ("-device", f"virtio-net-pci,netdev=net,mac={instance.mac},addr=5,romfile=")
        yield from ("-device", "virtio-rng-pci")
        yield from ("-drive", f"if=none,id=root,file={ROOT_DISK}")
        yield from ("-device", "nvme,drive=root,serial=root")
        for file in (*local_disk_files(instance, self._directory), *volumes.values()):
            yield from ("-blockdev", json.dumps(_backend(file)), "-device", json.dumps(_nvme(file)))


def _backend(file: Path) -> dict[str, str]:
    return {"driver": "file", "node-name": file.name, "filename": str(file), "locking": "off"}


def _nvme(file: Path) -> dict[str, str]:
    serial = file.name.replace("-", "")
    return {"driver": "nvme", "id": f"nvme-{serial}", "drive": file.name, "serial": serial}
