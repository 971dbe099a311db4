"""Every check of an edit against what is deployed. `Spoke`, `plan` and `rollout` run them.

infra/fleet/settings.py says which keys they cover. The control plane is imported where it is used,
so that the hub's and the add-ons' stacks do not pay for its part of the AWS SDK.
"""

import json
from collections.abc import Iterator
from ipaddress import IPv4Network

from infra.aws.account import Account
from infra.aws.deployed import Deployed, refuse
from infra.aws.reservations import misfit, reservation_id
from infra.fleet import Fleet
from infra.fleet.section import where_readable
from infra.fleet.settings import cluster_in
from infra.plan.cluster import ClusterPlan, plan_cluster
from infra.plan.instance_types import EC2_ARCHITECTURES
from infra.plan.names import FLEET_TAG
from infra.plan.pool import PoolPlan, plan_pool

_VPC = "kubespoke:index:Vpc$aws:ec2/vpc:Vpc"
_SUBNET = "kubespoke:index:Vpc$aws:ec2/subnet:Subnet"
_VOLUME = "$aws:ebs/volume:Volume"
_GROUP = ":Pool$aws:autoscaling/group:Group"
_PLACEMENT_GROUP = ":Pool$aws:ec2/placementGroup:PlacementGroup"
_MOUNT_TARGET = ":Nodes$aws:efs/mountTarget:MountTarget"


def guard_stack(
    fleet: Fleet, stack: str, account: Account, deployed: Deployed, project: str = ""
) -> None:
    """For a stack of `kubespoke.deploy()`. Only the program knows its project's name."""
    if stack in fleet.clusters:
        guard_cluster(stack, plan_cluster(fleet, stack), account, deployed, project)
    else:
        refuse(_moves(fleet.name, fleet.region, stack, account, deployed))


def guard_cluster(
    name: str, plan: ClusterPlan, account: Account, deployed: Deployed, project: str
) -> None:
    """`name` is the Spoke's, with which the names of its resources start."""
    from control_plane import guard_etcd
    from control_plane.api.gangs import require_buildable
    from control_plane.api.version_guard import guard_versions

    deployed = deployed.of_cluster(plan.name)
    guard_etcd(plan, account, project)
    refuse(_moves(plan.fleet, plan.region, name, account, deployed))
    guard_versions(plan, account)
    refuse(
        [*_twins(plan, account, deployed), *_services(plan, deployed), *_monitor(plan, deployed)]
    )
    reasons = [*_pools_in_use(name, plan, account, deployed)] or [*_overlaps(name, plan, deployed)]
    reasons += _launches(plan, account)
    refuse(f"clusters.{plan.name}.pools.{reason}" for reason in reasons)
    require_buildable(plan, account)


def _moves(
    fleet: str, region: str, stack: str, account: Account, deployed: Deployed
) -> Iterator[str]:
    """Under another name, region or account, no live resource would be found to compare with."""
    was = json.loads(deployed.settings or "{}")
    for vpc in deployed.of(_VPC).values():
        name = (vpc.get("tags") or {}).get(FLEET_TAG)
        was = {"name": name, "region": _region(deployed), "account": vpc.get("ownerId")}
    for key, now in {"name": fleet, "region": region}.items():
        if (old := (was.get(key) or now).strip().lower()) != now:
            yield (
                f"{key}: {now} would delete what the stack {stack} has deployed as {old}; put back "
                f"{old}. A fleet cannot move: `kubespoke init` a second one in a new directory, "
                "and `kubespoke destroy` this one once its work has moved"
            )
    if deployed.of(_VPC) and (owner := was["account"]) not in (None, account.id):
        yield (
            f"account: the stack {stack} is deployed in {owner}, and your credentials are for "
            f"{account.id}; sign in to {owner}"
        )


def _region(deployed: Deployed) -> str | None:
    """A user's own program has other providers than ours, and a failed first update no subnet."""
    for subnet in deployed.of(_SUBNET).values():
        return str(subnet["availabilityZone"][:-1])
    return deployed.of("pulumi:providers:aws").get("aws", {}).get("region")


def _twins(plan: ClusterPlan, account: Account, deployed: Deployed) -> Iterator[str]:
    """A cluster that left the fleet file still runs, and the hub routes a CIDR to only one."""
    for name, cidr in () if deployed.of(_VPC) else account.cluster_cidrs(plan.fleet):
        if name != plan.name and cidr.overlaps(plan.cidr):
            yield (
                f"clusters.{plan.name}.cidr: {plan.cidr} overlaps the running cluster {name} "
                f"({cidr}). A cluster cannot be renamed: put back {name} and give {plan.name} a "
                f"free CIDR, or first run `kubespoke destroy {name}`"
            )


def _services(plan: ClusterPlan, deployed: Deployed) -> Iterator[str]:
    from control_plane.etcd.guard import SERVICE_CIDR_TAG

    # The tag is there even if the first update failed. Earlier releases left only the settings.
    volumes = deployed.of(f":EtcdStore{_VOLUME}").values()
    tags = (each.get("tags") or {} for each in volumes)
    old = next((each[SERVICE_CIDR_TAG] for each in tags if SERVICE_CIDR_TAG in each), None)
    if volumes and not old and deployed.settings:
        old = str(cluster_in(deployed.settings).service_cidr)
    if old not in (None, str(plan.service_cidr)):
        yield (
            f"clusters.{plan.name}.service_cidr: {plan.service_cidr} would cut pods off from the "
            f"API and DNS, whose addresses stay in {old}; put back {old}, or add a new cluster"
        )


def _monitor(plan: ClusterPlan, deployed: Deployed) -> Iterator[str]:
    for volume in deployed.of(f":Monitor{_VOLUME}").values():
        if (size := int(volume["size"])) > plan.monitor.disk_gib:
            yield (
                f"clusters.{plan.name}.monitor.disk_gib: {plan.monitor.disk_gib} is less than the "
                f"volume has, and a volume cannot shrink; set it to {size}"
            )


def _launches(plan: ClusterPlan, account: Account) -> Iterator[str]:
    """Auto Scaling would take these, and then fail at each launch."""
    for pool in plan.pools:
        # One that has ended, or is gone, must not stand in the way of other edits.
        held = (id_ := reservation_id(pool)) and account.reservation(id_)
        if held and (fault := misfit(pool, held)):
            key = "capacity_block" if pool.capacity_block else "capacity_reservation"
            yield f"{pool.name}.{key}: {id_} {fault[0]}; {fault[1]}"
        built_for, needed = account.architecture(pool.image), EC2_ARCHITECTURES[pool.architecture]
        if built_for not in (None, needed):
            yield (
                f"{pool.name}.image: {pool.image} is for {built_for}, and {pool.instance_type} is "
                f"{needed}; name an image for {needed}"
            )


def _pools_in_use(
    spoke: str, plan: ClusterPlan, account: Account, deployed: Deployed
) -> Iterator[str]:
    """Sizes come from the live Auto Scaling groups, since the state does not follow them."""
    planned = {pool.name: pool for pool in plan.pools}
    groups = (group for group in deployed.of(_GROUP) if group.startswith(f"{spoke}-"))
    for name in sorted(group.removeprefix(f"{spoke}-") for group in groups):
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
        for key, taken in _taken(spoke, plan, pool, deployed):
            yield f"{name}.{key}: this would take {taken} from its {nodes}; {empty}, or add a pool"


def _taken(
    spoke: str, plan: ClusterPlan, pool: PoolPlan, deployed: Deployed
) -> Iterator[tuple[str, str]]:
    """Each key whose change removes something that running nodes need, with that thing."""
    for name, (zone, cidr) in _pool_subnets(spoke, deployed).items():
        own = name == f"{spoke}-pool-{pool.name}-{cidr.network_address}-{zone}"
        if own and (zone != pool.zone or cidr not in pool.subnets):
            yield "zone" if zone != pool.zone else "cidr", f"the subnet {cidr} in {zone}"
    if f"{spoke}-{pool.name}" in deployed.of(_PLACEMENT_GROUP) and not pool.placement_group:
        yield "placement_group", "the placement group"
    # A hard NFS mount hangs once its mount target is gone.
    for filesystem in _mounted(spoke, plan, pool, deployed):
        if filesystem not in pool.efs:
            yield "mounts", f"the mount target of {filesystem}"


def _mounted(spoke: str, plan: ClusterPlan, pool: PoolPlan, deployed: Deployed) -> Iterator[str]:
    """The EFS filesystems that a pool's nodes use. Only the settings tell whose each one is."""
    if deployed.settings:
        with where_readable():
            if was := cluster_in(deployed.settings).pools.get(pool.name):
                yield from plan_pool(pool.name, was, pool.image).efs
        return
    kept = {each for other in plan.pools if other.zone == pool.zone for each in other.efs}
    for name, target in deployed.of(_MOUNT_TARGET).items():
        filesystem = target["fileSystemId"]
        if name == f"{spoke}-{filesystem}-{pool.zone}" and filesystem not in kept:
            yield filesystem


def _overlaps(spoke: str, plan: ClusterPlan, deployed: Deployed) -> Iterator[str]:
    """Pulumi creates before it deletes, so AWS would refuse these half way through the update."""
    subnets = _pool_subnets(spoke, deployed).values()
    for pool in plan.pools:
        for zone, cidr in subnets:
            if cidr.overlaps(pool.cidr) and (zone != pool.zone or cidr not in pool.subnets):
                yield (
                    f"{pool.name}.cidr: {pool.cidr} in {pool.zone} overlaps the deployed subnet "
                    f"{cidr} in {zone}; take a free CIDR, or remove that subnet's pool in one "
                    "update and add this one in the next"
                )


def _pool_subnets(spoke: str, deployed: Deployed) -> dict[str, tuple[str, IPv4Network]]:
    return {
        name: (each["availabilityZone"], IPv4Network(each["cidrBlock"]))
        for name, each in deployed.of(_SUBNET).items()
        if name.startswith(f"{spoke}-pool-")
    }
