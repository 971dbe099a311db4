"""Security groups and their rules."""

from typing import Any

from moto.ec2.exceptions import (
    EC2ClientError,
    InvalidPermissionDuplicateError,
    InvalidSecurityGroupNotFoundError,
    InvalidSecurityGroupRuleIdNotFoundError,
)
from moto.ec2.models.security_groups import SecurityGroupBackend, SecurityGroupRule

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.mending import Original, mend


@mend(SecurityGroupBackend)
def create_security_group(original: Original, ec2: Any, name: str, *args: Any, **rest: Any) -> Any:
    """A name must not pass for an id."""
    if name.startswith("sg-"):
        raise invalid("Group names may not be in the format sg-*")
    return original(ec2, name, *args, **rest)


@mend(SecurityGroupRule)
def description(original: Original, rule: Any) -> Any:
    """A rule that names a group has a description too."""
    return original(rule) or rule.source_group.get("Description")


@mend(SecurityGroupRule, "__eq__")
def is_same_rule(_: Original, rule: Any, other: Any) -> bool:
    """Rules that allow the same traffic are duplicates, whatever their descriptions."""
    return _traffic(rule) == _traffic(other)


def _traffic(rule: Any) -> tuple[object, ...]:
    ports = () if rule.ip_protocol == "-1" else (rule.from_port, rule.to_port)
    peer = rule.cidr_ipv4 or rule.cidr_ipv6 or rule.source_group.get("GroupId")
    return rule.ip_protocol, ports, peer or rule.prefix_list_id


@mend(SecurityGroupBackend)
def modify_security_group_rules(
    _: Original, ec2: Any, group_id: str, rules: dict[str, dict[str, Any]]
) -> None:
    """The request is the whole new rule. moto keeps the old group and description."""
    group = ec2.get_security_group_from_id(group_id)
    if group is None:
        raise InvalidSecurityGroupNotFoundError(group_id)
    for rule_id, asked in rules.items():
        old = group.get_rule(rule_id)
        if old is None:
            raise InvalidSecurityGroupRuleIdNotFoundError(rule_id)
        note = {"Description": asked["Description"]} if asked.get("Description") else {}
        ranges = {"CidrIp": asked.get("CidrIpv4"), "CidrIpv6": asked.get("CidrIpv6")}
        peer = asked.get("ReferencedGroupId")
        new = SecurityGroupRule(
            ec2,
            asked["IpProtocol"],
            group_id,
            asked.get("FromPort"),
            asked.get("ToPort"),
            next(({key: cidr} | note for key, cidr in ranges.items() if cidr), None),
            ec2._add_source_group([{"GroupId": peer} | note], group.vpc_id)[0] if peer else None,
            asked if "PrefixListId" in asked else None,
            is_egress=old.is_egress,
        )
        new.id = old.id
        siblings = group.egress_rules if old.is_egress else group.ingress_rules
        if new != old and new in siblings:
            raise InvalidPermissionDuplicateError
        siblings[siblings.index(old)] = new


@mend(SecurityGroupBackend, "revoke_security_group_egress")
@mend(SecurityGroupBackend, "revoke_security_group_ingress")
def revoke_rules(original: Original, ec2: Any, *args: Any, **rules: Any) -> None:
    """A rule that is named by its id and is gone has an error of its own, which callers forgive."""
    if group := ec2.get_security_group_from_id(rules.get("group_name_or_id")):
        for rule_id in rules.get("security_rule_ids") or ():
            if group.get_rule(rule_id) is None:
                raise InvalidSecurityGroupRuleIdNotFoundError(rule_id)
    original(ec2, *args, **rules)


@mend(SecurityGroupBackend, "_delete_security_group")
def delete_security_group(original: Original, ec2: Any, vpc_id: str, group_id: str) -> None:
    """A group cannot be deleted while an interface is in it, or another group's rule names it."""
    in_use = {group.id for interface in ec2.enis.values() for group in interface.group_set}
    for other in ec2.groups[vpc_id].values():
        if other.id != group_id:
            rules = other.ingress_rules + other.egress_rules
            in_use |= {rule.source_group.get("GroupId") for rule in rules}
    if group_id in in_use:
        raise EC2ClientError("DependencyViolation", f"{group_id} has a dependent object")
    original(ec2, vpc_id, group_id)
