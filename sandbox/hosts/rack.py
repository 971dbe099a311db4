"""Keeps a machine powered for each running instance, with its volumes plugged in."""

import logging
import shutil
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from infra.errors import KubespokeError
from infra.plan.instance_types import look_up
from sandbox.account import Account
from sandbox.hosts import root_disk
from sandbox.hosts.container import Container
from sandbox.hosts.devices import erase_local_disks
from sandbox.hosts.instances import Instance
from sandbox.hosts.machine import Machine
from sandbox.hosts.virtual_machine import ROOT_DISK, VirtualMachine
from sandbox.hosts.volumes import Volumes
from sandbox.kernel.cgroups import Cgroup
from sandbox.network.router import Router
from sandbox.setbacks import Setbacks
from sandbox.state import State
from sandbox.toolchain.images import host_image
from sandbox.workstation.environment import host_endpoints


class Rack:
    def __init__(self, state: State, account: Account, router: Router, cgroup: Cgroup) -> None:
        self.machines: dict[str, Machine] = {}
        self._state = state
        self._account = account
        self._router = router
        self._cgroup = cgroup
        cgroup.delegate()
        self._volumes = Volumes(state / "volumes")
        self._setbacks = Setbacks()
        self._booted: dict[str, float] = {}  # when, for each instance that has a root disk

    def converge(self, lost_zones: Collection[str]) -> None:
        instances = self._account.instances
        for id_ in list(self.machines):
            self._setbacks.attempt(id_, self._tend, self.machines[id_], instances.get(id_))
        for id_, instance in instances.items():
            waiting = instance.running and id_ not in self.machines
            if waiting and instance.zone not in lost_zones and _can_boot(instance):
                self._setbacks.attempt(id_, self._boot, instance)
        for id_ in self._booted.keys() - instances.keys() - self.machines.keys():
            del self._booted[id_]
            shutil.rmtree(self._state / "hosts" / id_, ignore_errors=True)
        self._volumes.keep_only(self._account.volumes)

    def at(self, address: str) -> Instance | None:
        instances = (machine.instance for machine in list(self.machines.values()))
        return next((each for each in instances if each.has(address)), None)

    def listing(self) -> Mapping[str, object]:
        return {
            id_: {
                "address": machine.instance.address,
                "tags": machine.instance.tags,
                "frozen": machine.frozen,
                "pid": machine.pid,
                "virtual": isinstance(machine, VirtualMachine),
            }
            for id_, machine in self.machines.items()
            if machine.up
        }

    def fault(self, kind: str, machine: Machine) -> None:
        logging.info("%s: %s", machine.instance.id, kind)
        match kind:
            case "freeze":
                machine.freeze()
            case "thaw":
                machine.thaw()
            case "reboot":
                machine.shut_down()
            case "power-cut":
                self._power_off(machine)
            case "kill":
                self._power_off(machine)
                self._account.terminate(machine.instance)
            case "wipe":
                attached = list(machine.disks)
                self._power_off(machine)
                for volume_id in attached:
                    self._volumes.erase(volume_id)

    def _tend(self, machine: Machine, instance: Instance | None) -> None:
        if machine.halted:
            if instance and machine.powered_itself_off:
                self._account.stop(instance)
            self._power_off(machine)
            if machine.powered_itself_off or not (instance and instance.running):
                erase_local_disks(self._state / "hosts" / machine.instance.id)
        elif instance and instance.running and instance.restarts == machine.restarts:
            machine.instance = instance
            machine.route(instance.prefixes)
            machine.plug(self._attached(instance))
        else:
            machine.shut_down()

    def _boot(self, instance: Instance) -> None:
        # A predecessor may still be shutting down, and a host that cannot boot must not spin.
        hasty = time.monotonic() < self._booted.get(instance.id, 0) + 2
        if hasty or not self._router.is_free(instance.address):
            return
        self._booted[instance.id] = time.monotonic()
        directory = self._state / "hosts" / instance.id
        wanted = instance.tags.get("Name") in (self._state.read("vms") or ())
        virtual = (directory / ROOT_DISK).exists() or (wanted and not directory.exists())
        if not virtual and not (directory / "image").exists():
            if not (image := host_image(instance.image).path).exists():
                raise KubespokeError(f"{instance.image} is not built; run `kubespoke sandbox up`")
            root_disk.create(directory / "disk", instance, host_endpoints(self._account.endpoint))
            (directory / "image").symlink_to(image)
        logging.info("%s: booting at %s", instance.id, instance.address)
        self.machines[instance.id] = (VirtualMachine if virtual else Container)(
            instance,
            directory=directory,
            log=self._state.log(instance.id),
            cgroup=self._cgroup.child(instance.id),
            router=self._router,
            volumes=self._attached(instance),
        )

    def _power_off(self, machine: Machine) -> None:
        logging.info("%s: power off", machine.instance.id)
        del self.machines[machine.instance.id]
        machine.cut_power()

    def _attached(self, instance: Instance) -> dict[str, Path]:
        """The instance's volumes, but for those that another host has yet to let go of."""
        others = [machine for id_, machine in self.machines.items() if id_ != instance.id]
        return {
            volume.id: self._volumes.file(volume)
            for volume in self._account.volumes.values()
            if volume.attached_to == instance.id
            and not any(volume.id in machine.disks for machine in others)
        }


def _can_boot(instance: Instance) -> bool:
    """This machine runs no arm64 code, so those instances stay dark."""
    return not (kind := look_up(instance.type)) or kind.architecture == "amd64"
