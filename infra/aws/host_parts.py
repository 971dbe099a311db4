"""The instances, volumes and interfaces of etcd's members and the monitor, as EC2 has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from infra.aws.ec2 import Kind, tagged
from infra.plan.names import ROLE_TAG, ClusterNames
from infra.plan.roles import CONTROL_PLANE

INSTANCE = "aws:ec2/instance:Instance"
INTERFACE = "aws:ec2/networkInterface:NetworkInterface"
VOLUME = "aws:ebs/volume:Volume"

VPC_TAG = "kubespoke:vpc"
"""On data volumes, which are in no VPC. It tells this stack's from those that a lost one left."""

_KINDS: dict[str, Kind] = {INSTANCE: "instance", INTERFACE: "network_interface", VOLUME: "volume"}
_LEAVING = ("shutting-down", "error")


@dataclass(frozen=True, kw_only=True)
class HostPart:
    type: str
    """As Pulumi names it."""
    id: str
    host: str
    """A member's name, or `monitor`."""
    vpc: str | None
    place: str
    """A volume's zone, or else its address."""


def list_host_parts(ec2: Any, names: ClusterNames) -> Iterator[HostPart]:
    fixed = {**names.own_tags, ROLE_TAG: [role.name for role in CONTROL_PLANE if not role.nlb]}
    for type_, kind in _KINDS.items():
        for each in tagged(ec2, kind, fixed):
            if (each["State"]["Name"] if type_ == INSTANCE else each.get("State")) not in _LEAVING:
                yield HostPart(
                    type=type_,
                    id=each["Id"],
                    host=each["Tags"].get("Name", "").removeprefix(f"{names.tags()['Name']}-"),
                    vpc=each["Tags"].get(VPC_TAG) if type_ == VOLUME else each.get("VpcId"),
                    place=each.get(
                        "AvailabilityZone" if type_ == VOLUME else "PrivateIpAddress", ""
                    ),
                )


def unused_templates(ec2: Any, scaling: Any, names: ClusterNames) -> set[str]:
    """The ids of a cluster's launch templates that lack the Auto Scaling group of their name."""
    filters = [{"Name": f"tag:{key}", "Values": [value]} for key, value in names.own_tags.items()]
    templates = ec2.get_paginator("describe_launch_templates").paginate(Filters=filters)
    groups = scaling.get_paginator("describe_auto_scaling_groups").paginate(Filters=filters)
    used = set(groups.search("AutoScalingGroups[].AutoScalingGroupName"))
    listed = templates.search("LaunchTemplates[].[LaunchTemplateName, LaunchTemplateId]")
    return {id_ for name, id_ in listed if name not in used}
