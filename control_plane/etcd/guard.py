"""Refuses a plan that would drop or move a live etcd member, or upgrade etcd unasked.

The comparison is with tags on the live volumes and hosts. The stack's own outputs would not do:
an update that fails half way does not write them.
"""

from collections.abc import Iterator, Mapping, Sequence

from infra.aws.account import Account
from infra.aws.deployed import refuse
from infra.plan.cluster import ClusterPlan, MemberPlan
from infra.plan.names import FLEET_TAG, MEMBER_TAG, ROLE_TAG
from infra.release.support import minor_of
from infra.release.upstream import EARLIER_ETCD_VERSION

SERVICE_CIDR_TAG = "kubespoke:service-cidr"

_ZONE = "kubespoke:zone"
_ADDRESS = "kubespoke:address"
_VPC_BLOCK = "kubespoke:vpc-block"
_PROJECT = "kubespoke:project"
_DISK = "kubespoke:disk-gib"
_VERSION = "kubespoke:etcd"

Tags = Mapping[str, str]


def member_tags(plan: ClusterPlan, member: MemberPlan, project: str) -> dict[str, str]:
    return {
        MEMBER_TAG: member.name,
        _ZONE: member.zone,
        _ADDRESS: str(member.address),
        _VPC_BLOCK: str(plan.vpc_blocks[0]),
        _PROJECT: project,
    }


def volume_tags(plan: ClusterPlan) -> dict[str, str]:
    return {
        _DISK: str(plan.etcd.disk_gib),
        _VERSION: plan.etcd_version,
        SERVICE_CIDR_TAG: str(plan.service_cidr),
    }


def guard_etcd(plan: ClusterPlan, account: Account, project: str) -> None:
    """Call it before any resource is registered, so that a refusal changes nothing."""
    live = account.live_tags(plan.name, having=MEMBER_TAG)
    refuse(_reasons(plan, live, project))


def _reasons(plan: ClusterPlan, live: list[dict[str, str]], project: str) -> Iterator[str]:
    ours = {tags[MEMBER_TAG]: tags for tags in live if tags.get(FLEET_TAG) == plan.fleet}
    for tags in live:
        if not ours and tags.get(_PROJECT) == project:
            yield (
                f"name: {plan.fleet} would give the cluster new keys and a new bucket; put back "
                f"{tags.get(FLEET_TAG)}, or give a second fleet a Pulumi project name of its own"
            )

    path = f"clusters.{plan.name}"
    sizes = [int(tags.get(_DISK, 0)) for tags in live if tags.get(FLEET_TAG) == plan.fleet]
    if max(sizes, default=0) > plan.etcd.disk_gib:
        yield (
            f"{path}.control_plane.etcd_disk_gib: {plan.etcd.disk_gib} is less than the volumes "
            f"have, and a volume cannot shrink; set it to {max(sizes)}"
        )
    yield from _unasked_upgrade(plan, [t for t in live if t.get(FLEET_TAG) == plan.fleet])
    for etcd, key in ((plan.etcd, "etcd_members"), (plan.events_etcd, "events_etcd_members")):
        members = {name: tags for name, tags in ours.items() if tags.get(ROLE_TAG) == etcd.name}
        planned = {member.name: member for member in etcd.members}
        if dropped := sorted(members.keys() - planned.keys()):
            yield (
                f"{path}.control_plane.{key}: {len(planned)} would delete "
                f"{' and '.join(dropped)}, and etcd cannot shrink; set it to {len(members)}"
            )
        for name in sorted(members.keys() & planned.keys()):
            yield from _moves(plan, planned[name], members[name], ours)


def _unasked_upgrade(plan: ClusterPlan, live: Sequence[Tags]) -> Iterator[str]:
    """The default follows Kubernetes' version, but etcd has no way back from a new minor."""
    deployed = max((tags[_VERSION] for tags in live if _VERSION in tags), default="")
    # Volumes without the tag are from when the default was always 3.5.
    earlier = minor_of(deployed or EARLIER_ETCD_VERSION) < minor_of(plan.etcd_version)
    if live and earlier and not plan.etcd_version_chosen:
        yield (
            f"clusters.{plan.name}.control_plane.etcd_version: its default for Kubernetes "
            f"{plan.kubernetes} would take etcd to a new minor version, with no way back; write "
            f'"{EARLIER_ETCD_VERSION}" to stay on 3.5, or "{plan.etcd_version}" to upgrade'
        )


def _moves(
    plan: ClusterPlan, member: MemberPlan, tags: Tags, ours: Mapping[str, Tags]
) -> Iterator[str]:
    path = f"clusters.{plan.name}"
    if tags[_ZONE] != member.zone:
        zones = ", ".join(sorted({each[_ZONE] for each in ours.values()}))
        yield (
            f"zones: the list would move {member.name} from {tags[_ZONE]} to {member.zone}; "
            f"keep {zones} in it, and set {path}.control_plane.etcd_zones to [{zones}]"
        )
    elif (tags[_VPC_BLOCK], tags[_ADDRESS]) != (str(plan.vpc_blocks[0]), str(member.address)):
        yield (
            f"{path}.cidr: {plan.cidr} would move every member to a new VPC; "
            f"put back the CIDR whose first block is {tags[_VPC_BLOCK]}"
        )
