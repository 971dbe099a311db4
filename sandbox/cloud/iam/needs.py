"""The permissions that a call takes, after AWS's Service Authorization Reference.

A call that is not known here has an unknown resource, so that only a grant on `*` allows it.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from moto.autoscaling.models import autoscaling_backends
from moto.ec2.models import ec2_backends
from moto.elbv2.models import elbv2_backends
from moto.secretsmanager.models import secretsmanager_backends
from werkzeug import Request

from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.cloud.iam.conditions import Context
from sandbox.cloud.iam.keys import find_role, iam
from sandbox.cloud.iam.policy import UNKNOWN, Need
from sandbox.cloud.iam.refusal import RefusedError
from sandbox.cloud.iam.s3_needs import s3_needs

_PREFIXES = {"monitoring": "cloudwatch"}
"""Where a service's name in a signature is not the one in its actions."""

_EC2_KINDS = {
    "InstanceId": "instance",
    "VolumeId": "volume",
    "GroupId": "security-group",
    "NetworkInterfaceId": "network-interface",
}
_EC2_CREATED = {"CreateSecurityGroup": "security-group", "CreateVolume": "volume"}
_EC2_BY_ID = (
    "AssignPrivateIpAddresses",
    "AttachNetworkInterface",
    "AttachVolume",
    "AuthorizeSecurityGroupIngress",
    "DeleteSecurityGroup",
    "DeleteVolume",
    "DetachVolume",
    "ModifyVolume",
    "RevokeSecurityGroupIngress",
    "RebootInstances",
    "StartInstances",
    "StopInstances",
    "TerminateInstances",
    "UnassignPrivateIpAddresses",
)
_ELB_RESOURCES = ("LoadBalancerArn", "ListenerArn", "TargetGroupArn", "ResourceArns.member.1")


@dataclass(frozen=True)
class Call:
    service: str
    region: str
    operation: str
    parameters: Mapping[str, Any]

    def need(self, resource: str, context: Context | None = None) -> Need:
        return Need(f"{self.service}:{self.operation}", resource, context or {})

    def arn(self, resource: str) -> str:
        return f"arn:aws:{self.service}:{self.region}:{ACCOUNT_ID}:{resource}"

    def tags(self, tags: Mapping[str, str]) -> dict[str, str | None]:
        return {
            f"{family}:resourcetag/{key.lower()}": value
            for family in ("aws", self.service)
            for key, value in {"": None, **tags}.items()
        }


def needs(request: Request, service: str, region: str) -> list[Need]:
    if service == "s3":
        return list(s3_needs(request))
    call = Call(_PREFIXES.get(service, service), region, *_operation(request))
    found = list(_RESOURCES[call.service](call)) if call.service in _RESOURCES else []
    listing = call.operation.startswith(("Describe", "List"))
    passed = (Need("iam:PassRole", role.arn) for role in _passed_roles(call))
    return [*(found or [call.need("*" if listing else UNKNOWN)]), *passed]


def _passed_roles(call: Call) -> list[Any]:
    """Those that the call gives to instances, or to the profile or group that they come from."""
    given, profile = call.parameters, None
    if call.operation == "AddRoleToInstanceProfile":
        return [role for role in iam().roles.values() if role.name == given.get("RoleName")]
    if call.operation in ("RunInstances", "CreateAutoScalingGroup", "UpdateAutoScalingGroup"):
        profile = given.get("IamInstanceProfile.Name") or given.get("IamInstanceProfile.Arn")
        ec2: Any = ec2_backends[ACCOUNT_ID][call.region]
        for id_, template in ec2.launch_templates.items():
            named = (given.get(f"LaunchTemplate.LaunchTemplate{each}") for each in ("Id", "Name"))
            if not profile and {id_, template.name} & set(named):
                latest = template.latest_version().data.get("IamInstanceProfile", {})
                profile = latest.get("Name") or latest.get("Arn")
    found = iam().instance_profiles.get((profile or "").rpartition("/")[2])
    return list(found.roles) if found else []


def _operation(request: Request) -> tuple[str, Mapping[str, Any]]:
    if target := request.headers.get("X-Amz-Target"):
        with suppress(ValueError, TypeError):
            return target.rpartition(".")[2], dict(json.loads(request.get_data()))
    if "Smithy-Protocol" in request.headers:
        return request.path.rpartition("/")[2], {}
    if (request.method, request.path) == ("POST", "/2020-05-31/distribution"):
        return "CreateDistribution", {}
    return request.values.get("Action", UNKNOWN), request.values


def _autoscaling(call: Call) -> Iterator[Need]:
    if call.operation.startswith("Describe"):
        return
    name, instance = call.parameters.get("AutoScalingGroupName"), call.parameters.get("InstanceId")
    group: Any
    for group in autoscaling_backends[ACCOUNT_ID][call.region].autoscaling_groups.values():
        members = (member.id for member in group.scaler.group.members)
        if group.name == name or (not name and instance in members):
            yield call.need(group.arn, call.tags({t["Key"]: t["Value"] for t in group.tags}))
            return
    if instance and not name:  # which has left its group, so there is no resource to judge by
        message = f"Instance Id not found - No managed instance found for {instance}"
        raise RefusedError("ValidationError", message, 400)


def _cloudwatch(call: Call) -> Iterator[Need]:
    if call.operation == "PutMetricData" and "Namespace" in call.parameters:
        yield call.need("*", {"cloudwatch:namespace": call.parameters["Namespace"]})


def _ec2(call: Call) -> Iterator[Need]:
    if kind := _EC2_CREATED.get(call.operation):
        yield from _creation(call, call.arn(f"{kind}/*"), "CreateTags")
        if vpc := call.parameters.get("VpcId"):
            yield call.need(call.arn(f"vpc/{vpc}"))
    if call.operation not in _EC2_BY_ID:
        return
    ec2: Any = ec2_backends[ACCOUNT_ID][call.region]
    for name, id_ in call.parameters.items():
        if kind := _EC2_KINDS.get(name.partition(".")[0]):
            context = call.tags(ec2.tags.get(id_, {}))
            if interface := ec2.enis.get(id_):
                context["ec2:vpc"] = call.arn(f"vpc/{interface.subnet.vpc_id}")
                context["ec2:subnet"] = call.arn(f"subnet/{interface.subnet.id}")
            yield call.need(call.arn(f"{kind}/{id_}"), context)


def _creation(call: Call, arn: str, tagging: str, **keys: str | None) -> Iterator[Need]:
    """Tags that come with a new resource take a permission of their own."""
    given = call.parameters
    tags = {
        f"aws:requesttag/{key.lower()}": given.get(f"{name.removesuffix('Key')}Value", "")
        for name, key in given.items()
        if name.startswith("Tag") and name.endswith(".Key")
    }
    context = {
        "aws:requesttag/": None,
        **tags,
        **{f"{call.service}:{k}": v for k, v in keys.items()},
    }
    yield call.need(arn, context)
    if tags:
        creating = {f"{call.service}:createaction": call.operation}
        yield Need(f"{call.service}:{tagging}", arn, context | creating)


def _load_balancing(call: Call) -> Iterator[Need]:
    given = call.parameters
    if call.operation == "CreateLoadBalancer":
        arn = call.arn(f"loadbalancer/net/{given.get('Name')}/*")
        yield from _creation(call, arn, "AddTags", scheme=given.get("Scheme", "internet-facing"))
    elif call.operation == "CreateTargetGroup":
        yield from _creation(call, call.arn(f"targetgroup/{given.get('Name')}/*"), "AddTags")
    elif not call.operation.startswith("Describe"):
        elb: Any = elbv2_backends[ACCOUNT_ID][call.region]
        for arn in (value for name, value in given.items() if name in _ELB_RESOURCES):
            tags = call.tags(elb.tagging_service.get_tag_dict_for_resource(arn))
            yield call.need(arn, tags | {f"{call.service}:createaction": None})


def _iam(call: Call) -> Iterator[Need]:
    for parameter, kind in (("InstanceProfileName", "instance-profile"), ("RoleName", "role")):
        if name := call.parameters.get(parameter):
            known = iam().roles.values() if kind == "role" else iam().instance_profiles.values()
            paths = (each.path for each in known if each.name == name)
            path = next(paths, call.parameters.get("Path", "/"))
            yield call.need(f"arn:aws:iam::{ACCOUNT_ID}:{kind}{path}{name}")
            return
    if url := call.parameters.get("Url"):
        yield call.need(f"arn:aws:iam::{ACCOUNT_ID}:oidc-provider/{url.removeprefix('https://')}")
    elif arn := call.parameters.get("OpenIDConnectProviderArn"):
        yield call.need(arn)


def _secrets(call: Call) -> Iterator[Need]:
    if name := call.parameters.get("SecretId") or call.parameters.get("Name"):
        secrets = secretsmanager_backends[ACCOUNT_ID][call.region].secrets
        known = name in secrets
        yield call.need(secrets[name].arn if known else call.arn(f"secret:{name}-AbCdEf"))


def _sns(call: Call) -> Iterator[Need]:
    if arn := call.parameters.get("TopicArn") or call.parameters.get("ResourceArn"):
        yield call.need(arn)


def _sts(call: Call) -> Iterator[Need]:
    if call.operation == "AssumeRole":
        arn = call.parameters.get("RoleArn", "")
        context = {"sts:externalid": call.parameters.get("ExternalId")}
        yield trust_need("sts:AssumeRole", arn, context)


def trust_need(action: str, arn: str, context: Context) -> Need:
    role = find_role(arn)
    return Need(action, arn, context, role and role.assume_role_policy_document, is_trust=True)


_RESOURCES: dict[str, Callable[[Call], Iterator[Need]]] = {
    "autoscaling": _autoscaling,
    "cloudwatch": _cloudwatch,
    "ec2": _ec2,
    "elasticloadbalancing": _load_balancing,
    "iam": _iam,
    "secretsmanager": _secrets,
    "sns": _sns,
    "sts": _sts,
}
