"""The pools that a command names, and the sizes that the fleet file allows them."""

from infra.errors import BadInputError
from infra.fleet import Fleet
from infra.plan.cluster import ClusterPlan, plan_cluster
from infra.plan.pool import PoolPlan


def chosen_pools(
    fleet: Fleet, cluster: str | None, pool: str | None
) -> list[tuple[ClusterPlan, PoolPlan]]:
    plans = [
        plan_cluster(fleet, name) for name in (fleet.clusters if cluster is None else [cluster])
    ]
    every = [(plan, each) for plan in plans for each in plan.pools]
    if not every:
        raise BadInputError(f"{cluster or fleet.name} has no pools; add one to the fleet file")
    if chosen := [(plan, each) for plan, each in every if pool in (None, each.name)]:
        return chosen
    names = ", ".join(each.name for _, each in every)
    raise BadInputError(f"{cluster} has no pool {pool}; choose from {names}")


def check_size(plan: ClusterPlan, pool: PoolPlan, nodes: int) -> None:
    if pool.autoscale:
        raise BadInputError(
            f"{plan.name}/{pool.name} follows its work, and would undo this; change its `min` or "
            f"`max`, or remove `autoscale`, and run `kubespoke rollout`"
        )
    if not pool.min <= nodes <= pool.max:
        key = f"clusters.{plan.name}.pools.{pool.name}.{'min' if nodes < pool.min else 'max'}"
        raise BadInputError(
            f"{plan.name}/{pool.name} takes {pool.min} to {pool.max} nodes, not {nodes}; "
            f"change {key}, and run `pulumi up -s {plan.name}`"
        )
