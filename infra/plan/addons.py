"""What a cluster's add-ons allow, and to whom."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass

from infra.fleet import Cluster
from infra.fleet.addons import Group
from infra.plan.pool import PoolPlan
from infra.protocol.cluster_info import Team
from infra.protocol.objects import ADDON_NAMESPACES

STACK_SUFFIX = ".addons"
SYSTEM_NAMESPACE = "kube-system"
SMOKE_NAMESPACE = "kubespoke-smoke"
EBS_ACCOUNT = "ebs-csi-controller-sa"
LOAD_BALANCER_ACCOUNT = "aws-load-balancer-controller"
DEFAULT_PRIORITY = "normal"
PRIORITIES = {"low": -1000, DEFAULT_PRIORITY: 0, "high": 1000}


@dataclass(frozen=True, kw_only=True)
class GroupPlan:
    name: str
    role: str
    namespaces: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Exemption:
    """A DaemonSet that may call the API, as this service account."""

    namespace: str
    name: str
    service_account: str


@dataclass(frozen=True, kw_only=True)
class AddonsPlan:
    groups: tuple[GroupPlan, ...]
    teams: tuple[Team, ...]
    max_priorities: Mapping[str, str]
    """By namespace. Others have no limit."""
    refuse_daemonset_credentials: bool
    """Otherwise they get a warning."""
    exemptions: tuple[Exemption, ...]
    system_namespaces: tuple[str, ...]
    legacy_endpoints: bool
    network_policy: bool
    """Whether the API takes NetworkPolicies."""
    enforces_network_policy: bool
    """Like the next four, it is off in a cluster without pools, where no pod could run."""
    metrics_server: bool
    ebs_csi: bool
    dcgm_exporter: bool
    load_balancer_controller: bool

    @property
    def with_roles(self) -> list[str]:
        """The service accounts in kube-system that call AWS."""
        wanted = {EBS_ACCOUNT: self.ebs_csi, LOAD_BALANCER_ACCOUNT: self.load_balancer_controller}
        return [account for account, is_wanted in wanted.items() if is_wanted]


def addons_stack(cluster: str) -> str:
    return cluster + STACK_SUFFIX


def plan_addons(cluster: Cluster, pools: Collection[PoolPlan]) -> AddonsPlan:
    rails, chosen = cluster.guard_rails, cluster.addons
    mapped = {group: Group() for groups in cluster.access.values() for group in groups}
    groups = {k: v for k, v in sorted((mapped | cluster.groups).items()) if k != "system:masters"}
    system = {*ADDON_NAMESPACES, *rails.system_namespaces}
    return AddonsPlan(
        teams=_teams(groups, system),
        max_priorities=_max_priorities(groups.values(), system),
        groups=tuple(
            GroupPlan(name=name, role=group.role, namespaces=tuple(sorted(set(group.namespaces))))
            for name, group in groups.items()
            if group.role != "none"
        ),
        refuse_daemonset_credentials=rails.daemonset_credentials == "refuse",
        exemptions=tuple(
            Exemption(namespace=key.split("/")[0], name=key.split("/")[1], service_account=account)
            for key, account in sorted(rails.exempt_daemonsets.items())
        ),
        system_namespaces=tuple(sorted({SYSTEM_NAMESPACE, *rails.system_namespaces})),
        legacy_endpoints=rails.legacy_endpoints,
        network_policy=cluster.network_policy,
        enforces_network_policy=cluster.network_policy and bool(pools),
        metrics_server=chosen.metrics_server and bool(pools),
        ebs_csi=chosen.ebs_csi and bool(pools),
        dcgm_exporter=chosen.dcgm_exporter and any(pool.gpu for pool in pools),
        load_balancer_controller=chosen.load_balancer_controller and bool(pools),
    )


def _teams(groups: Mapping[str, Group], system: Set[str]) -> tuple[Team, ...]:
    """A namespace that several groups share goes to the one with a quota, or else the first."""
    taken, teams = set(system), []
    for name, group in sorted(groups.items(), key=lambda entry: not entry[1].quota):
        if group.runs_work and (own := tuple(sorted(set(group.namespaces) - taken))):
            taken.update(own)
            quota = dict(sorted(group.quota.items()))
            teams.append(Team(name=name, namespaces=own, quota=quota, borrow=group.borrow))
    return tuple(sorted(teams, key=lambda team: team.name))


def _max_priorities(groups: Collection[Group], system: Set[str]) -> dict[str, str]:
    """Controllers create the pods, so the API can tell only namespaces apart, and not people."""
    default = DEFAULT_PRIORITY if any(group.quota for group in groups) else None
    allowed = defaultdict[str, set[str | None]](set)
    for group in (each for each in groups if each.runs_work or each.max_priority):
        for namespace in set(group.namespaces) - system:
            allowed[namespace].add(group.max_priority or default)
    return {
        namespace: max(filter(None, limits), key=PRIORITIES.__getitem__)
        for namespace, limits in sorted(allowed.items())
        if None not in limits
    }
