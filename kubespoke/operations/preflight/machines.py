"""Whether the region has the fleet's zones, images and instance types."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from infra.aws.images import DEBIAN_IMAGE, SYSTEMS, find_image, system_of
from infra.plan.instance_types import EC2_ARCHITECTURES, InstanceType, from_ec2
from infra.plan.pool import misfits
from kubespoke.operations.preflight.findings import Finding, failed, passed
from kubespoke.operations.preflight.hosts import HostSet


class Machines:
    def __init__(self, ec2: Any, hosts: Sequence[HostSet]) -> None:
        self._ec2, self._hosts = ec2, hosts
        self._region = ec2.meta.region_name
        # As a filter, since a list that holds one unknown type fails as a whole.
        names = sorted({each.instance_type for each in hosts})
        self._of_our_types = [{"Name": "instance-type", "Values": names}]

    @cached_property
    def types(self) -> dict[str, Any]:
        pages = self._ec2.get_paginator("describe_instance_types").paginate(
            Filters=self._of_our_types
        )
        return {each["InstanceType"]: each for each in pages.search("InstanceTypes[]")}

    def check_zones(self, zones: Sequence[str]) -> Iterator[Finding]:
        described = self._ec2.describe_availability_zones()["AvailabilityZones"]
        usable = sorted(zone["ZoneName"] for zone in described if zone["State"] == "available")
        for zone in zones:
            if zone in usable:
                yield passed("zone", zone)
            else:
                message = f"{zone} is not available to this account"
                yield failed("zone", message, f"choose from {', '.join(usable)}")

    def check_image(self, image: str) -> Iterator[Finding]:
        found = find_image(self._ec2, image)
        users = [each for each in self._hosts if each.image == image]
        subject = f"{image}, of {', '.join(sorted({each.cluster for each in users}))},"
        systems = f"{', '.join(SYSTEMS[:-1])} or {SYSTEMS[-1]}"
        if not found or found["State"] != "available":
            fix = f"an id holds in one region; Debian's is in the SSM parameter {DEBIAN_IMAGE}"
            yield failed("image", f"{subject} is not available in {self._region}", fix)
        elif other := [
            h for h in users if EC2_ARCHITECTURES[h.architecture] != found["Architecture"]
        ]:
            fix = f"choose one for {EC2_ARCHITECTURES[other[0].architecture]} for {other[0]}"
            yield failed("image", f"{subject} is for {found['Architecture']}", fix)
        elif (system := system_of(found)) and system not in SYSTEMS:
            fix = f"use {systems}; Debian's id is in the SSM parameter {DEBIAN_IMAGE}"
            yield failed("image", f"{subject} is {system}, on which hosts do not boot", fix)
        elif fault := _root_fault(found, users):
            yield failed("image", f"{subject} {fault[0]}", fault[1])
        else:
            unsure = "" if system else f"; its name does not say so, but it must be {systems}"
            yield passed("image", f"{image} is {found.get('Name', 'available')}{unsure}")

    def check_types(self) -> Iterator[Finding]:
        pages = self._ec2.get_paginator("describe_instance_type_offerings").paginate(
            LocationType="availability-zone", Filters=self._of_our_types
        )
        offered = defaultdict(set)
        for offer in pages.search("InstanceTypeOfferings[]"):
            offered[offer["InstanceType"]].add(offer["Location"])
        for hosts in self._hosts:
            name = hosts.instance_type
            subject = f"{name}, for {hosts},"
            if name not in self.types:
                faults = [(f"does not exist in {self._region}", "choose another type")]
            else:
                faults = list(_faults(hosts, from_ec2(self.types[name]), offered[name]))
            yield from (failed("instance type", f"{subject} {what}", fix) for what, fix in faults)
            if not faults:
                yield passed("instance type", f"{name} suits {hosts}")


def _root_fault(image: Any, users: Sequence[HostSet]) -> tuple[str, str] | None:
    device = image["RootDeviceName"]
    roots = (each for each in image["BlockDeviceMappings"] if each["DeviceName"] == device)
    gib = max((each["Ebs"]["VolumeSize"] for each in roots), default=0)
    if (least := min(users, key=lambda each: each.root_gib)).root_gib < gib:
        fix = f"set `root_disk_gib` to {gib} or more" if least.pool else "choose a smaller image"
        return f"takes {gib} GiB, and {least} would have {least.root_gib}", fix
    return None


def _faults(hosts: HostSet, kind: InstanceType, offered: set[str]) -> Iterator[tuple[str, str]]:
    another = "choose another type"
    if lacking := sorted(set(hosts.zones) - offered):
        elsewhere = f", or one of {', '.join(sorted(offered))}" if offered else ""
        yield f"is not offered in {', '.join(lacking)}", another + elsewhere
    if kind.memory_mib < hosts.memory_mib:
        yield f"has {kind.memory_mib} MiB of the {hosts.memory_mib} MiB needed", another
    if pool := hosts.pool:
        yield from ((what, fix) for _, what, fix in misfits(pool, kind))
        if kind.gpus and not pool.gpu:
            yield "has GPUs that kubespoke does not know of", "upgrade kubespoke"
        if kind.gpus and kind.efa_cards and not pool.facts and not pool.efa_cards:
            yield (
                "has EFA, which the pool leaves off",
                f"write `efa_interfaces: {len(kind.efa_cards)}`",
            )
