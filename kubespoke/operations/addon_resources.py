"""What a cluster's add-ons have made in AWS, which no stack holds."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.ec2 import by_key, tagged
from infra.aws.failures import code_of, plain_errors
from infra.plan.names import CLAIMED_VOLUME, SERVICE_BALANCER, ClusterNames
from infra.waiting import poll
from kubespoke.operations.phrases import counted

_RELEASE_SECONDS = 600
"""A deleted load balancer keeps its interfaces for some minutes, and they its security groups."""


def summary(account: LiveAccount, names: ClusterNames) -> Iterator[str]:
    with plain_errors(f"list what the add-ons of {names.cluster} made"):
        ec2, elb = _clients(account)
        if balancers := list(_own(elb, "LoadBalancer", names)):
            yield f"It also removes {counted(len(balancers), 'load balancer')} of its Services."
        if volumes := list(tagged(ec2, "volume", names.tags_of(CLAIMED_VOLUME))):
            yield f"Its claims have {counted(len(volumes), 'EBS volume')}. Those stay."


def remove_load_balancers(
    account: LiveAccount, names: ClusterNames, note: Callable[[str], None]
) -> None:
    """They and their security groups would keep the VPC from being deleted."""
    with plain_errors(f"remove the load balancers of {names.cluster}'s Services"):
        ec2, elb = _clients(account)
        for arn in list(_own(elb, "LoadBalancer", names)):
            note(f"- deleting the load balancer {arn.split('/')[-2]}")
            elb.delete_load_balancer(LoadBalancerArn=arn)
        for arn in list(_own(elb, "TargetGroup", names)):
            _once_free(partial(elb.delete_target_group, TargetGroupArn=arn))
        groups = [
            each["Id"] for each in tagged(ec2, "security_group", names.tags_of(SERVICE_BALANCER))
        ]
        for group in tagged(ec2, "security_group", names.tags("node")) if groups else ():
            _close(ec2, group["Id"], groups)
        for id_ in groups:
            _once_free(partial(ec2.delete_security_group, GroupId=id_))


def _clients(account: LiveAccount) -> tuple[Any, Any]:
    session = account.session
    return session.client("ec2", config=PATIENT), session.client("elbv2", config=PATIENT)


def _own(elb: Any, kind: str, names: ClusterNames) -> Iterator[str]:
    """The ARNs. Load balancing cannot filter by tag."""
    listing = {"LoadBalancer": "describe_load_balancers", "TargetGroup": "describe_target_groups"}
    arns = list(elb.get_paginator(listing[kind]).paginate().search(f"{kind}s[].{kind}Arn"))
    for start in range(0, len(arns), 20):
        for each in elb.describe_tags(ResourceArns=arns[start : start + 20])["TagDescriptions"]:
            if names.tags_of(SERVICE_BALANCER).items() <= by_key(each.get("Tags", ())).items():
                yield each["ResourceArn"]


def _close(ec2: Any, group: str, against: list[str]) -> None:
    pages = ec2.get_paginator("describe_security_group_rules").paginate(
        Filters=[{"Name": "group-id", "Values": [group]}]
    )
    rules = pages.search("SecurityGroupRules[].[SecurityGroupRuleId, ReferencedGroupInfo.GroupId]")
    if ids := [id_ for id_, peer in rules if peer in against]:
        ec2.revoke_security_group_ingress(GroupId=group, SecurityGroupRuleIds=ids)


def _once_free(delete: Callable[[], object]) -> None:
    for _ in poll(_RELEASE_SECONDS, 5):
        try:
            delete()
        except ClientError as error:
            if code_of(error) not in ("DependencyViolation", "ResourceInUse"):
                raise
        else:
            return
    delete()
