"""Refuses a change of a pool that would end its nodes, or take away what they use."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from infra.aws.account import Account
from infra.aws.deployed import Deployed
from infra.errors import BadInputError
from infra.fleet.edits import cluster_in
from infra.fleet.section import where_readable
from infra.plan.cluster import ClusterPlan
from infra.plan.pool import PoolPlan, plan_pool

_SUBNET = ":Vpc$aws:ec2/subnet:Subnet"
_GROUP = ":Pool$aws:autoscaling/group:Group"


def guard_pools(plan: ClusterPlan, account: Account, deployed: Deployed) -> None:
    """Sizes come from the live groups, since the state does not follow them."""
    if reasons := [*_in_use(plan, account, deployed)] or [*_overlaps(plan, deployed)]:
        lines = [f"clusters.{plan.name}.pools.{reason}" for reason in reasons]
        raise BadInputError("\n  ".join(["refused; nothing was changed:", *lines]))


def _in_use(plan: ClusterPlan, account: Account, deployed: Deployed) -> Iterator[str]:
    planned = {pool.name: pool for pool in plan.pools}
    for name in sorted(group.removeprefix(f"{plan.name}-") for group in deployed.of(_GROUP)):
        if not (size := account.group_size(plan.names.pool_group(name))):
            continue
        scale, up = f"kubespoke scale {plan.name} {name}", f"pulumi up -s {plan.name}"
        nodes = f"{size} {'node' if size == 1 else 'nodes'}"
        empty = f"put it back with `min: 0`, run `{up}` and `{scale} 0`, and then make the edit"
        if (pool := planned.get(name)) is None:
            yield f"{name}: removing or renaming it would end its {nodes}; {empty}"
            continue
        if size > pool.max:
            yield (
                f"{name}.max: {pool.max} would have AWS end {size - pool.max} of its {nodes}, busy "
                f"or not; first run `{scale} {pool.max}`, which takes the idle ones"
            )
        for key, taken in _taken(plan.name, pool, deployed):
            yield f"{name}.{key}: this would take {taken} from its {nodes}; {empty}, or add a pool"


def _taken(cluster: str, pool: PoolPlan, deployed: Deployed) -> Iterator[tuple[str, str]]:
    """Each key whose change removes something that running nodes need, with that thing."""
    for name, (zone, cidr) in _pool_subnets(cluster, deployed).items():
        own = name == f"{cluster}-pool-{pool.name}-{cidr.network_address}-{zone}"
        if own and (zone != pool.zone or cidr not in pool.subnets):
            yield "zone" if zone != pool.zone else "cidr", f"the subnet {cidr} in {zone}"
    with where_readable():
        if deployed.settings and (was := cluster_in(deployed.settings).pools.get(pool.name)):
            if was.placement_group and not pool.placement_group:
                yield "placement_group", "the placement group"
            # A hard NFS mount hangs once its mount target is gone.
            for filesystem in plan_pool(pool.name, was, pool.image).efs:
                if filesystem not in pool.efs:
                    yield "mounts", f"the mount target of {filesystem}"


def _overlaps(plan: ClusterPlan, deployed: Deployed) -> Iterator[str]:
    """Pulumi creates before it deletes, so AWS would refuse these half way through the update."""
    subnets = _pool_subnets(plan.name, deployed).values()
    for pool in plan.pools:
        for zone, cidr in subnets:
            if cidr.overlaps(pool.cidr) and (zone != pool.zone or cidr not in pool.subnets):
                yield (
                    f"{pool.name}.cidr: {pool.cidr} in {pool.zone} overlaps the deployed subnet "
                    f"{cidr} in {zone}; take a free range, or remove that subnet's pool in one "
                    "update and add this one in the next"
                )


def _pool_subnets(cluster: str, deployed: Deployed) -> dict[str, tuple[str, IPv4Network]]:
    return {
        name: (each["availabilityZone"], IPv4Network(each["cidrBlock"]))
        for name, each in deployed.of(_SUBNET).items()
        if name.startswith(f"{cluster}-pool-")
    }
