"""The settings of one pool's ClusterQueues. It is pure. Kueue alone admits, orders and preempts."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from math import inf

from infra.protocol.cluster_info import PoolInfo, Team
from infra.protocol.queues import Workload


@dataclass(frozen=True, kw_only=True)
class Demand:
    """A team's work in one pool. Amounts are of the pool's resource, such as GPUs."""

    team: Team
    quota: int
    used: Decimal = Decimal()
    waiting: Sequence[Workload] = ()
    """In Kueue's order."""

    @classmethod
    def of(cls, team: Team, pool: PoolInfo, workloads: Sequence[Workload]) -> "Demand":
        held = (each.requests.get(pool.resource, Decimal()) for each in workloads if each.admitted)
        waiting = (each for each in workloads if each.active and not each.admitted)
        return cls(
            team=team,
            quota=team.quota.get(pool.name, 0) * pool.per_node,
            used=sum(held, Decimal()),
            waiting=sorted(waiting, key=lambda each: (-each.priority, each.created, each.name)),
        )

    @property
    def own(self) -> Decimal:
        """What it uses of its own quota."""
        return min(self.used, Decimal(self.quota))


@dataclass(frozen=True, kw_only=True)
class Share:
    nominal: Decimal
    borrowing_limit: Decimal | None
    strict: bool
    """Nothing passes the first in its line."""


@dataclass(frozen=True, kw_only=True)
class Shares:
    teams: dict[str, Share]
    unowned: Decimal
    """What no quota claims, and so any team may borrow."""
    loans_paused_for: Workload | None = None


def divide(
    demands: Sequence[Demand], resource: str, capacity: int, overdue_before: float
) -> Shares:
    """`capacity` is what the pool can give now. Work that is older than `overdue_before` has
    waited long enough for a loan."""
    # Kueue would admit work to nodes that are not there, and then see no reason to preempt for it.
    # What is missing comes out of idle quota, so that no job within its quota becomes a borrower.
    idle = max(Decimal(), capacity - sum((each.own for each in demands), Decimal()))
    left, nominal = idle, {}
    for each in sorted(demands, key=lambda each: each.waiting[0].created if each.waiting else inf):
        left -= (granted := min(left, each.quota - each.own))
        nominal[each.team.name] = each.own + granted

    def need(demand: Demand) -> Decimal:
        return demand.waiting[0].requests.get(resource, Decimal())

    def in_reach(demand: Demand) -> bool:
        """Whether its first would start once all loans, and its team's own work, have ended."""
        most = min(idle + demand.own, Decimal(capacity if demand.team.borrow else demand.quota))
        return not demand.waiting[0].obstacle and need(demand) <= most

    reachable = [each for each in demands if each.waiting and in_reach(each)]
    # Kueue holds nothing back for a borrower, so other teams' small jobs could starve a large one.
    overdue = [
        each
        for each in reachable
        if need(each) > each.quota and each.waiting[0].created < overdue_before
    ]
    first = min(overdue, key=lambda each: each.waiting[0].created, default=None)

    def share(demand: Demand) -> Share:
        may_borrow = demand.team.borrow and first in (None, demand)
        return Share(
            nominal=nominal[demand.team.name],
            borrowing_limit=None if may_borrow else demand.quota - nominal[demand.team.name],
            # Or a job that cannot start would keep its team from its own quota.
            strict=not demand.waiting
            or (demand in reachable and (may_borrow or need(demand) <= demand.quota)),
        )

    return Shares(
        teams={each.team.name: share(each) for each in demands},
        unowned=left,
        loans_paused_for=first.waiting[0] if first else None,
    )
