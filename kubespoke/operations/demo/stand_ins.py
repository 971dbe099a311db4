"""The outside things that a fleet file names, for the sandbox to make stand-ins of."""

import time
from collections.abc import Sequence
from typing import Any

from infra.fleet import Fleet
from infra.plan.cluster import ClusterPlan
from infra.plan.instance_types import EC2_ARCHITECTURES
from infra.plan.pool import PoolPlan

BLOCK_INSTANCES = 2
"""A pool fills its Block by itself, and each node is a host on this machine."""
BLOCK_DAYS = 7


def named_by(fleet: Fleet, plans: Sequence[ClusterPlan]) -> dict[str, Any]:
    """The fields of the sandbox's StandIns."""
    pools = [(plan.names.tags("vpc")["Name"], pool) for plan in plans for pool in plan.pools]
    return {
        "region": fleet.region,
        "required_tags": list(fleet.tags),
        "boundary": fleet.iam.permissions_boundary,
        "kms_key": fleet.kms_key,
        "images": {pool.image: EC2_ARCHITECTURES[pool.architecture] for _, pool in pools},
        "reservations": [held for _, pool in pools if (held := _reservation(pool))],
        "efs": [id_ for _, pool in pools for id_ in pool.efs],
        "lustre": {id_: vpc for vpc, pool in pools for id_ in pool.lustre if id_.startswith("fs-")},
        "security_groups": {id_: vpc for vpc, pool in pools for id_ in pool.security_groups},
    }


def _reservation(pool: PoolPlan) -> dict[str, object] | None:
    if not (id_ := pool.capacity_block or pool.capacity_reservation) or id_.startswith("arn:"):
        return None
    held: dict[str, object] = {
        "CapacityReservationId": id_,
        "InstanceType": pool.instance_type,
        "AvailabilityZone": pool.zone,
        "StartDate": time.time(),
        "TotalInstanceCount": pool.max,
    }
    if pool.capacity_block:
        held["ReservationType"] = "capacity-block"
        held["TotalInstanceCount"] = min(pool.max, BLOCK_INSTANCES)
        held["EndDate"] = time.time() + BLOCK_DAYS * 24 * 3600
    return held
