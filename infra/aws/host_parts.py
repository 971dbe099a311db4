"""The instances, volumes and interfaces of etcd's members and the monitor, as EC2 has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG, ClusterNames

INSTANCE = "aws:ec2/instance:Instance"
INTERFACE = "aws:ec2/networkInterface:NetworkInterface"
VOLUME = "aws:ebs/volume:Volume"

VPC_TAG = "kubespoke:vpc"
"""On data volumes, which are in no VPC. It tells this stack's from those that a lost one left."""

_ROLES = ["etcd", "events-etcd", "monitor"]
# How EC2 lists those that are not on their way out, and its key for their id.
_LISTINGS = {
    INSTANCE: (
        "describe_instances",
        "Reservations[].Instances[] | [?!contains(['shutting-down', 'terminated'], State.Name)]",
        "InstanceId",
    ),
    INTERFACE: ("describe_network_interfaces", "NetworkInterfaces[]", "NetworkInterfaceId"),
    VOLUME: (
        "describe_volumes",
        "Volumes[?contains(['creating', 'available', 'in-use'], State)]",
        "VolumeId",
    ),
}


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
    wanted = {FLEET_TAG: [names.fleet], CLUSTER_TAG: [names.cluster], ROLE_TAG: _ROLES}
    filters = [{"Name": f"tag:{key}", "Values": values} for key, values in wanted.items()]
    for type_, (call, search, id_key) in _LISTINGS.items():
        for each in ec2.get_paginator(call).paginate(Filters=filters).search(search):
            tags = {tag["Key"]: tag["Value"] for tag in each.get("Tags") or each["TagSet"]}
            yield HostPart(
                type=type_,
                id=each[id_key],
                host=tags.get("Name", "").removeprefix(f"{names.tags()['Name']}-"),
                vpc=tags.get(VPC_TAG) if type_ == VOLUME else each.get("VpcId"),
                place=each.get("AvailabilityZone" if type_ == VOLUME else "PrivateIpAddress", ""),
            )


def unused_templates(ec2: Any, scaling: Any, names: ClusterNames) -> set[str]:
    """The ids of a cluster's launch templates that lack the Auto Scaling group of their name."""
    wanted = {FLEET_TAG: names.fleet, CLUSTER_TAG: names.cluster}
    filters = [{"Name": f"tag:{key}", "Values": [value]} for key, value in wanted.items()]
    templates = ec2.get_paginator("describe_launch_templates").paginate(Filters=filters)
    groups = scaling.get_paginator("describe_auto_scaling_groups").paginate(Filters=filters)
    used = set(groups.search("AutoScalingGroups[].AutoScalingGroupName"))
    listed = templates.search("LaunchTemplates[].[LaunchTemplateName, LaunchTemplateId]")
    return {id_ for name, id_ in listed if name not in used}
