"""Whether a pool can launch into its capacity reservation. If not, its group just stays empty."""

from collections.abc import Iterator
from typing import Any

from botocore.exceptions import ClientError

from infra.aws.failures import code_of
from infra.plan.pool import PoolPlan
from kubespoke.operations.preflight.findings import Finding, failed, passed


def check_reservation(ec2: Any, cluster: str, pool: PoolPlan) -> Iterator[Finding]:
    subject = f"{pool.capacity_reservation}, of {cluster}'s pool {pool.name},"
    try:
        answer = ec2.describe_capacity_reservations(
            CapacityReservationIds=[pool.capacity_reservation]
        )
    except ClientError as error:
        if not code_of(error).startswith("InvalidCapacityReservationId"):
            raise
        answer = {"CapacityReservations": []}
    found = answer["CapacityReservations"]
    if fault := _fault(pool, found[0]) if found else ("is not in this region", "check its id"):
        yield failed("reservation", f"{subject} {fault[0]}", fault[1])
    else:
        yield passed("reservation", f"{subject} holds {found[0]['TotalInstanceCount']:,} instances")


def _fault(pool: PoolPlan, held: Any) -> tuple[str, str] | None:
    if held.get("ReservationType") == "capacity-block":
        return "is a Capacity Block, which pools cannot use", "name an On-Demand reservation"
    if held["State"] != "active":
        return f"is {held['State']}", "name one that is active"
    if (held["InstanceType"], held["AvailabilityZone"]) != (pool.instance_type, pool.zone):
        what = f"is for {held['InstanceType']} in {held['AvailabilityZone']}"
        return what, "give the pool that `instance_type` and `zone`"
    if held.get("PlacementGroupArn"):
        return "is in a placement group, which pools cannot join", "name one that is in none"
    return None
