"""Looking up a capacity reservation, and whether a pool can launch into it."""

from collections.abc import Mapping
from typing import Any

from botocore.exceptions import ClientError

from infra.aws.failures import code_of
from infra.plan.pool import PoolPlan
from infra.protocol.capacity_blocks import is_block

Reservation = Mapping[str, Any]
"""An entry of DescribeCapacityReservations."""


def reservation_id(pool: PoolPlan) -> str | None:
    """None also for a resource group, whose members change without an update."""
    named = pool.capacity_block or pool.capacity_reservation
    return named if named and named.startswith("cr-") else None


def find_reservation(ec2: Any, id_: str) -> Reservation | None:
    """None if the region has none. EC2 forgets a reservation some time after its end."""
    try:
        answer = ec2.describe_capacity_reservations(CapacityReservationIds=[id_])
    except ClientError as error:
        if not code_of(error).startswith("InvalidCapacityReservationId"):
            raise
        return None
    return next(iter(answer["CapacityReservations"]), None)


def placement_group_of(held: Reservation | None) -> str | None:
    return (held or {}).get("PlacementGroupArn", "").partition("/")[2] or None


def misfit(pool: PoolPlan, held: Reservation) -> tuple[str, str] | None:
    """What makes every launch fail, whatever the date, and the fix."""
    id_ = held["CapacityReservationId"]
    if is_block(held) and not pool.capacity_block:
        return "is a Capacity Block", f"write `capacity_block: {id_}`"
    if pool.capacity_block and not is_block(held):
        return "is no Capacity Block", f"write `capacity_reservation: {id_}`"
    if (held["InstanceType"], held["AvailabilityZone"]) != (pool.instance_type, pool.zone):
        what = f"is for {held['InstanceType']} in {held['AvailabilityZone']}"
        return what, "give the pool that `instance_type` and `zone`"
    if pool.placement_group and (close := placement_group_of(held)):
        return f"is in the placement group {close}", "remove `placement_group`, and nodes join that"
    return None
