"""What a cluster's add-ons allow, and to whom."""

from dataclasses import dataclass

from infra.fleet import Cluster
from infra.fleet.addons import Group

STACK_SUFFIX = ".addons"
SYSTEM_NAMESPACE = "kube-system"
SMOKE_NAMESPACE = "kubespoke-smoke"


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
    refuse_daemonset_credentials: bool
    """Otherwise they get a warning."""
    exemptions: tuple[Exemption, ...]
    system_namespaces: tuple[str, ...]
    legacy_endpoints: bool


def addons_stack(cluster: str) -> str:
    return cluster + STACK_SUFFIX


def plan_addons(cluster: Cluster) -> AddonsPlan:
    rails = cluster.guard_rails
    mapped = {group: Group() for groups in cluster.access.values() for group in groups}
    return AddonsPlan(
        groups=tuple(
            GroupPlan(name=name, role=group.role, namespaces=tuple(sorted(set(group.namespaces))))
            for name, group in sorted((mapped | cluster.groups).items())
            if name != "system:masters" and group.role != "none"
        ),
        refuse_daemonset_credentials=rails.daemonset_credentials == "refuse",
        exemptions=tuple(
            Exemption(namespace=key.split("/")[0], name=key.split("/")[1], service_account=account)
            for key, account in sorted(rails.exempt_daemonsets.items())
        ),
        system_namespaces=tuple(sorted({SYSTEM_NAMESPACE, *rails.system_namespaces})),
        legacy_endpoints=rails.legacy_endpoints,
    )
