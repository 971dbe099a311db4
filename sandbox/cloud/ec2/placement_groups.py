"""Placement groups, which moto lacks. They are kept track of, and place nothing."""

import secrets
from typing import Any

from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response
from moto.ec2.utils import convert_tag_spec

from sandbox.cloud.mending import supply


def find_placement_group(ec2: Any, name: str) -> dict[str, str]:
    if name not in _groups(ec2):
        message = f"The placement group '{name}' is unknown."
        raise EC2ClientError("InvalidPlacementGroup.Unknown", message)
    return _groups(ec2)[name]


@supply(EC2Response)
def create_placement_group(call: Any) -> ActionResult:
    ec2, name = call.ec2_backend, call.params["GroupName"]
    if name in _groups(ec2):
        message = f"The placement group '{name}' already exists."
        raise EC2ClientError("InvalidPlacementGroup.Duplicate", message)
    group = _groups(ec2)[name] = {
        "GroupName": name,
        "GroupId": f"pg-0{secrets.token_hex(8)}",
        "GroupArn": f"arn:aws:ec2:{ec2.region_name}:{ec2.account_id}:placement-group/{name}",
        "Strategy": call.params["Strategy"],
        "State": "available",
    }
    tags = convert_tag_spec(call.params.get("TagSpecifications", []))
    ec2.create_tags([group["GroupId"]], tags.get("placement-group", {}))
    return ActionResult({"PlacementGroup": _shown(ec2, name)})


@supply(EC2Response)
def describe_placement_groups(call: Any) -> ActionResult:
    if call.params.keys() & {"Filters", "GroupIds"}:
        raise NotImplementedError("finding placement groups other than by name")
    names = call.params.get("GroupNames") or _groups(call.ec2_backend)
    return ActionResult({"PlacementGroups": [_shown(call.ec2_backend, name) for name in names]})


@supply(EC2Response)
def delete_placement_group(call: Any) -> ActionResult:
    ec2, name = call.ec2_backend, call.params["GroupName"]
    find_placement_group(ec2, name)
    if any(i.placement.group_name == name and i.state != "terminated" for i in ec2.all_instances()):
        message = f"The placement group '{name}' is in use and may not be deleted."
        raise EC2ClientError("InvalidPlacementGroup.InUse", message)
    del _groups(ec2)[name]
    return EmptyResult()


def _groups(ec2: Any) -> dict[str, dict[str, str]]:
    groups: dict[str, dict[str, str]] = vars(ec2).setdefault("placement_groups", {})
    return groups


def _shown(ec2: Any, name: str) -> dict[str, Any]:
    group = find_placement_group(ec2, name)
    tags = ec2.tags.get(group["GroupId"], {})
    return group | {"Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}
