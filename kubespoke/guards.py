"""Every check of an edit against what is deployed. The program, `plan` and `rollout` run them.

infra/fleet/edits.py says which keys they cover.
"""

import json
from collections.abc import Iterable, Iterator

from infra.aws.account import Account
from infra.aws.deployed import Deployed
from infra.errors import BadInputError
from infra.fleet import Fleet
from infra.fleet.edits import cluster_in
from infra.plan.cluster import ClusterPlan, plan_cluster
from infra.plan.names import FLEET_TAG

_VPC = ":Vpc$aws:ec2/vpc:Vpc"
_VOLUME = "$aws:ebs/volume:Volume"


def guard_stack(
    fleet: Fleet, stack: str, account: Account, deployed: Deployed, project: str = ""
) -> None:
    """Call it before any resource is registered. Only the program knows its project's name."""
    if stack not in fleet.clusters:
        _refuse(_moves(fleet, stack, account, deployed))
        return

    from control_plane import guard_etcd
    from control_plane.api.gangs import require_buildable
    from control_plane.api.version_guard import guard_versions
    from spokes.pool_guard import guard_pools

    plan = plan_cluster(fleet, stack)
    guard_etcd(plan, account, project)
    _refuse(_moves(fleet, stack, account, deployed))
    guard_versions(plan, account)
    _refuse(
        [*_twins(plan, account, deployed), *_services(plan, deployed), *_monitor(plan, deployed)]
    )
    guard_pools(plan, account, deployed)
    require_buildable(plan, account)


def _refuse(reasons: Iterable[str]) -> None:
    if lines := list(reasons):
        raise BadInputError("\n  ".join(["refused; nothing was changed:", *lines]))


def _moves(fleet: Fleet, stack: str, account: Account, deployed: Deployed) -> Iterator[str]:
    """Under another name, region or account, no live resource would be found to compare with."""
    was = json.loads(deployed.settings or "{}")
    for vpc in deployed.of(_VPC).values():
        region = deployed.of("pulumi:providers:aws")["aws"]["region"]
        name = (vpc.get("tags") or {}).get(FLEET_TAG, fleet.name)
        was = {"name": name, "region": region, "account": vpc.get("ownerId")}
    for key, now in {"name": fleet.name, "region": fleet.region}.items():
        if (old := was.get(key, now).strip().lower()) != now:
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


def _twins(plan: ClusterPlan, account: Account, deployed: Deployed) -> Iterator[str]:
    """A cluster that left the fleet file still runs, and the hub routes a range to only one."""
    for name, cidr in () if deployed.of(_VPC) else account.cluster_cidrs(plan.fleet):
        if name != plan.name and cidr.overlaps(plan.cidr):
            yield (
                f"clusters.{plan.name}.cidr: {plan.cidr} overlaps the running cluster {name} "
                f"({cidr}). A cluster cannot be renamed: put back {name} and give {plan.name} a "
                f"free range, or first run `kubespoke destroy {name}`"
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
