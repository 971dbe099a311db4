"""A Capacity Block, and how its end reaches the jobs on its nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

BLOCK_TAG = "kubespoke:capacity-block"
"""On a pool's Auto Scaling group: the Block that it launches into."""
BLOCK_LABEL = "kubespoke.io/capacity-block"
"""On a Node: the Block that it runs in, which after an edit is no longer its pool's."""
RECLAIM_LABEL = "kubespoke.io/reclaimed-at"
"""On a Node that AWS is about to terminate: when, in seconds since the epoch."""
FILLED = "blocks"
"""The bucket's folder of markers, one for each pool and Block that has been filled."""
POOLS_LEASE = "kubespoke-pools"
WARNING_SECONDS = 24 * 3600
"""How long before AWS takes the nodes an operator hears of it."""

_LEAST_GRACE_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Block:
    """Times are in seconds since the epoch."""

    id: str
    state: str
    instances: int
    start: float
    end: float
    reclaim: float
    """When AWS begins to terminate its instances."""

    @classmethod
    def read(cls, reservation: Mapping[str, Any]) -> Self:
        """From an entry of DescribeCapacityReservations."""
        end, ultraserver = reservation["EndDate"].timestamp(), is_ultraserver(reservation)
        return cls(
            id=reservation["CapacityReservationId"],
            state=reservation["State"],
            instances=reservation["TotalInstanceCount"],
            start=reservation["StartDate"].timestamp(),
            end=end,
            reclaim=end - 60 * (60 if ultraserver else 30),
        )

    @classmethod
    def forgotten(cls, id_: str) -> Self:
        """One that EC2 does not list, as some time after its end."""
        return cls(id=id_, state="unknown", instances=0, start=0, end=0, reclaim=0)

    def is_ending(self, now: float, notice: float) -> bool:
        """Its jobs are to stop, or it is over."""
        return now >= self.reclaim - notice

    def takes_nodes(self, now: float, notice: float) -> bool:
        return self.state == "active" and not self.is_ending(now, notice)


def is_block(reservation: Mapping[str, Any]) -> bool:
    return bool(reservation.get("ReservationType") == "capacity-block")


def is_ultraserver(reservation: Mapping[str, Any]) -> bool:
    return bool(reservation["InstanceType"].startswith(("p6e-", "trn2u.")))


def grace_seconds(reclaim: float, now: float) -> int:
    """A pod may take all the time that its node has left."""
    return max(_LEAST_GRACE_SECONDS, int(reclaim - now))


def shown_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
