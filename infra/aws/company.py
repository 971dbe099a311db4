"""Gives every resource of a component what the company's rules demand, so that none is missed."""

from collections.abc import Callable
from typing import Any

import pulumi

from infra.aws.host_parts import INSTANCE, VOLUME
from infra.plan.company import CompanyRules

Properties = dict[str, Any]

_ROLE, _PROFILE = "aws:iam/role:Role", "aws:iam/instanceProfile:InstanceProfile"
# AWS cannot change these in place, so Pulumi would replace the resource.
_KEPT = {_ROLE: "path", _PROFILE: "path", VOLUME: "kmsKeyId"}


def obeying(rules: CompanyRules) -> pulumi.ResourceOptions:
    """Options for a component, which its resources inherit."""

    def obey(new: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        if not new.type_.startswith("aws:"):
            return None
        properties = dict(new.props)
        if rules.tags and hasattr(type(new.resource), "tags"):
            properties |= _TAGGING.get(new.type_, _tag_plainly)(properties, dict(rules.tags))
        properties |= _settings(new.type_, properties, rules)
        kept = pulumi.ResourceOptions(
            ignore_changes=[_KEPT[new.type_]] if new.type_ in _KEPT else None
        )
        return pulumi.ResourceTransformationResult(properties, new.opts.merge(kept))

    return pulumi.ResourceOptions(transformations=[obey])


def _settings(kind: str, given: Properties, rules: CompanyRules) -> Properties:
    path = {} if rules.iam_path == "/" else {"path": rules.iam_path}
    if kind in (_ROLE, _PROFILE):
        return path | (
            {"permissions_boundary": rules.permissions_boundary} if kind == _ROLE else {}
        )
    if not rules.kms_key:
        return {}
    key = {"kms_key_id": rules.kms_key}
    if kind == INSTANCE:
        return {"root_block_device": given["root_block_device"] | key}
    if kind == "aws:ec2/launchTemplate:LaunchTemplate":
        disks = given["block_device_mappings"]
        return {"block_device_mappings": [each | {"ebs": each["ebs"] | key} for each in disks]}
    return key if kind in (VOLUME, "aws:cloudwatch/logGroup:LogGroup") else {}


def _tag_plainly(given: Properties, tags: dict[str, str]) -> Properties:
    """A resource's own tags, which may be its pool's, win."""
    return {"tags": tags | (given["tags"] or {})}


def _tag_template(given: Properties, tags: dict[str, str]) -> Properties:
    own = {each["resource_type"]: each["tags"] for each in given["tag_specifications"]}
    launched = [
        {"resource_type": kind, "tags": {**tags, **(own.get(kind) or given["tags"])}}
        for kind in ("instance", "volume", "network-interface")
    ]
    return _tag_plainly(given, tags) | {"tag_specifications": launched}


def _tag_group(given: Properties, tags: dict[str, str]) -> Properties:
    own = {each["key"] for each in given["tags"]}
    added = [
        {"key": k, "value": v, "propagate_at_launch": False}
        for k, v in tags.items()
        if k not in own
    ]
    return {"tags": [*given["tags"], *added]}


_TAGGING: dict[str, Callable[[Properties, dict[str, str]], Properties]] = {
    "aws:ec2/launchTemplate:LaunchTemplate": _tag_template,
    "aws:autoscaling/group:Group": _tag_group,
    # An object takes only ten tags, and its bucket's are the ones that count.
    "aws:s3/bucketObjectv2:BucketObjectv2": lambda *_: {
        "override_provider": {"default_tags": {"tags": {}}}
    },
}
