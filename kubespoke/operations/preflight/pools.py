"""Whether the reservations and security groups that a pool names will serve it."""

import time
from collections.abc import Iterator
from typing import Any

from infra.aws.ec2 import tagged
from infra.aws.reservations import Reservation, find_reservation, misfit
from infra.plan.cluster import ClusterPlan
from infra.plan.pool import PoolPlan
from infra.protocol.capacity_blocks import Block, is_block, shown_time
from kubespoke.operations.preflight.findings import Finding, failed, passed


def check_reservation(ec2: Any, cluster: str, pool: PoolPlan, id_: str) -> Iterator[Finding]:
    subject = f"{id_}, of {cluster}'s pool {pool.name},"
    if not (held := find_reservation(ec2, id_)):
        yield failed("reservation", f"{subject} is not in this region", "check its id")
    elif fault := misfit(pool, held) or _unusable(held):
        yield failed("reservation", f"{subject} {fault[0]}", fault[1])
    elif is_block(held):
        block = Block.read(held)
        dates = f"from {shown_time(block.start)} to {shown_time(block.end)}"
        yield passed("reservation", f"{subject} is {block.state}, {dates}")
    else:
        yield passed("reservation", f"{subject} holds {held['TotalInstanceCount']:,} instances")


def _unusable(held: Reservation) -> tuple[str, str] | None:
    if is_block(held) and (block := Block.read(held)).reclaim < time.time():
        return f"is over at {shown_time(block.end)}", "name the pool's next Block"
    if held["State"] not in ("active", "scheduled", "payment-pending"):
        return f"is {held['State']}", "name one that is active or scheduled"
    return None


def vpc_ids(ec2: Any, plan: ClusterPlan) -> set[str]:
    """Empty until the cluster is deployed."""
    return {vpc["Id"] for vpc in tagged(ec2, "vpc", plan.names.own_tags)}


def check_security_groups(ec2: Any, plan: ClusterPlan, pool: PoolPlan) -> Iterator[Finding]:
    own = vpc_ids(ec2, plan)
    wanted = [{"Name": "group-id", "Values": list(pool.security_groups)}]
    found = ec2.describe_security_groups(Filters=wanted)["SecurityGroups"]
    usable = {group["GroupId"] for group in found if group["VpcId"] in own}
    for id_ in pool.security_groups:
        subject = f"{id_}, of {plan.name}'s pool {pool.name},"
        if id_ in usable:
            yield passed("security group", f"{subject} is in its VPC")
        else:
            fix = "deploy the cluster without it, and create the group in the stack's `vpc_id`"
            yield failed("security group", f"{subject} is not in its VPC", fix)
