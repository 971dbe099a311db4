"""Makes the things that a fleet file names, under its ids. AWS has no such call."""

import json
import re
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.models import ec2_backends
from moto.ec2.models.security_groups import SecurityGroup, SecurityGroupBackend
from moto.efs.models import efs_backends
from moto.fsx.responses import FSxResponse
from moto.kms.models import kms_backends

from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.cloud.ec2.images import add_image
from sandbox.cloud.ec2.reservations import reservations
from sandbox.cloud.iam import company
from sandbox.cloud.iam.keys import EVERYTHING, iam
from sandbox.cloud.mending import Original, mend
from sandbox.stand_ins import StandIns

_SCALING_ROLE = "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"

# By region and id, the Name tag of the VPC that each is in as soon as that exists.
_lustre: dict[tuple[str, str], str] = {}
_security_groups: dict[tuple[str, str], str] = {}


def make(wanted: StandIns) -> None:
    region = wanted.region
    ec2: Any = ec2_backends[ACCOUNT_ID][region]
    for id_, (start, end) in wanted.dates.items():
        if "EndDate" not in reservations(ec2).get(id_, {}):
            raise LookupError(f"{id_} is no Capacity Block; name a pool's `capacity_block`")
        reservations(ec2)[id_] |= {"StartDate": start, "EndDate": end}
    if wanted.required_tags is not None:
        company.RULES.tags, company.RULES.boundary = wanted.required_tags, wanted.boundary
    if wanted.boundary and wanted.boundary not in iam().managed_policies:
        _boundary(wanted.boundary)
    if wanted.kms_key:
        _key(region, wanted.kms_key)
    for id_, architecture in wanted.images.items():
        add_image(ec2, id_, architecture)
    for held in wanted.reservations:
        reservations(ec2).setdefault(str(held["CapacityReservationId"]), held)
    for id_ in wanted.efs:
        _efs(region, id_)
    _lustre.update({(region, id_): vpc for id_, vpc in wanted.lustre.items()})
    _security_groups.update({(region, id_): vpc for id_, vpc in wanted.security_groups.items()})
    _place_security_groups(ec2)


def _boundary(arn: str) -> None:
    """It allows everything, so it tests that roles have it and not what a company's would deny."""
    path, _, name = arn.partition(":policy")[2].rpartition("/")
    policy = iam().create_policy("A stand-in", f"{path}/", EVERYTHING, name, [])
    iam().managed_policies[arn] = iam().managed_policies.pop(policy.arn)


def _key(region: str, arn: str) -> None:
    """With a policy that lets in all that kubespoke's docs ask for."""
    kms: Any = kms_backends[ACCOUNT_ID][region]
    if (id_ := arn.rpartition("/")[2]) not in kms.keys:
        users = [f"arn:aws:iam::{ACCOUNT_ID}:{each}" for each in ("root", _SCALING_ROLE)]
        named = {"AWS": users, "Service": f"logs.{region}.amazonaws.com"}
        allowed = {"Effect": "Allow", "Principal": named, "Action": "kms:*", "Resource": "*"}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed]})
        key = kms.create_key(policy, "ENCRYPT_DECRYPT", "SYMMETRIC_DEFAULT", "A stand-in", None)
        kms.keys[id_] = kms.keys.pop(key.id)
        key.id, key.arn = id_, arn


def _efs(region: str, id_: str) -> None:
    efs: Any = efs_backends[ACCOUNT_ID][region]
    if id_ not in efs.file_systems_by_id:
        made = efs.create_file_system(id_, None, False, None, None, None, None, False, [])
        efs.file_systems_by_id[id_] = efs.file_systems_by_id.pop(made.file_system_id)
        made.file_system_arn = re.sub("fs-.*", id_, made.file_system_arn)
        made.file_system_id = id_


def _vpc_named(ec2: Any, name: str) -> str | None:
    return next((id_ for id_ in ec2.vpcs if ec2.tags.get(id_, {}).get("Name") == name), None)


def _place_security_groups(ec2: Any) -> None:
    for (region, id_), name in list(_security_groups.items()):
        if region == ec2.region_name and (vpc := _vpc_named(ec2, name)):
            del _security_groups[region, id_]
            group = SecurityGroup(ec2, id_, id_, "A stand-in", vpc_id=vpc)  # type: ignore[abstract]
            ec2.groups[vpc].setdefault(id_, group)


@mend(SecurityGroupBackend)
def create_security_group(original: Original, ec2: Any, *args: Any, **options: Any) -> Any:
    """A cluster's own groups follow its VPC, and precede its pools."""
    _place_security_groups(ec2)
    return original(ec2, *args, **options)


@mend(FSxResponse)
def describe_file_systems(original: Original, call: Any) -> Any:
    [id_, *_] = json.loads(call.body).get("FileSystemIds") or [""]
    if name := _lustre.get((call.region, id_)):
        vpc = _vpc_named(ec2_backends[ACCOUNT_ID][call.region], name)
        found = {"FileSystemId": id_, "FileSystemType": "LUSTRE", "VpcId": vpc}
        return ActionResult({"FileSystems": [found]})
    return original(call)
