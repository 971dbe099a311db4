"""Every kind of host. The programs, rotation, `status`, `plan` and `preflight` read this table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from infra.keys import names as keys
from infra.keys.joining import PROFILES
from infra.plan import ports
from infra.plan.cluster import ClusterPlan, EtcdPlan


@dataclass(frozen=True, kw_only=True)
class Instances:
    """Those that one cluster has of a role."""

    count: int
    type: str
    zones: tuple[str, ...]
    """They are spread evenly over these."""
    data_disk_gib: int = 0


@dataclass(frozen=True, kw_only=True)
class NlbPorts:
    listener: int
    target: int
    probe: int
    """It answers /readyz over plain HTTP."""


@dataclass(frozen=True, kw_only=True)
class Role:
    name: str
    """The value of its hosts' role tag, and the name of their security group."""
    noun: str
    """What messages call one host."""
    component: str
    """The type of the Pulumi component that makes its hosts."""
    ca: str
    """It signs the certificate of the host's operator channel."""
    other_keys: tuple[str, ...] = ()
    """The cluster's other CAs and keys that it trusts or uses, but for the operators' CA."""
    root_disk_gib: int = 20
    nlb: NlbPorts | None = None
    """With these, its hosts are an Auto Scaling group behind the NLB."""
    instances: Callable[[ClusterPlan], Instances | None]
    """None if the cluster has no such host, and for nodes, which their pools describe."""

    @property
    def keys(self) -> tuple[str, ...]:
        return self.ca, *self.other_keys, keys.OPERATOR_CA

    @property
    def joins(self) -> bool:
        """Whether its certificates come from the issuer. The others sign their own."""
        return self.name in PROFILES


def _members(etcd: EtcdPlan) -> Instances:
    zones = tuple(sorted({member.zone for member in etcd.members}))
    return Instances(
        count=len(etcd.members), type=etcd.instance_type, zones=zones, data_disk_gib=etcd.disk_gib
    )


def _in_all_zones(plan: ClusterPlan, count: int, instance_type: str) -> Instances:
    return Instances(count=count, type=instance_type, zones=tuple(zone.name for zone in plan.zones))


ETCD = Role(
    name="etcd",
    noun="etcd member",
    component="EtcdStore",
    ca=keys.ETCD_CA,
    instances=lambda plan: _members(plan.etcd),
)
EVENTS_ETCD = Role(
    name="events-etcd",
    noun="events etcd member",
    component="EtcdStore",
    ca=keys.EVENTS_ETCD_CA,
    other_keys=(keys.ETCD_CA,),
    instances=lambda plan: _members(plan.events_etcd),
)
API = Role(
    name="api",
    noun="API server",
    component="ApiGroup",
    ca=keys.KUBERNETES_CA,
    other_keys=(
        keys.FRONT_PROXY_CA,
        keys.ETCD_CA,
        keys.EVENTS_ETCD_CA,
        keys.SERVICE_ACCOUNT_KEY,
        keys.ENCRYPTION_KEY,
    ),
    root_disk_gib=50,  # the audit log may take 20
    nlb=NlbPorts(listener=ports.API_BALANCER, target=ports.API_SERVER, probe=ports.API_PROBE),
    instances=lambda plan: _in_all_zones(plan, plan.api.servers, plan.api.instance_type),
)
MONITOR = Role(
    name="monitor",
    noun="monitor",
    component="Monitor",
    ca=keys.KUBERNETES_CA,
    instances=lambda plan: Instances(
        count=1,
        type=plan.monitor.instance_type,
        zones=(plan.monitor.zone,),
        data_disk_gib=plan.monitor.disk_gib,
    ),
)
CACHE = Role(
    name="cache",
    noun="cache replica",
    component="CacheGroup",
    ca=keys.KUBERNETES_CA,
    nlb=NlbPorts(listener=ports.CACHE, target=ports.CACHE, probe=ports.AGENT_METRICS),
    instances=lambda plan: (
        _in_all_zones(plan, plan.cache.replicas, plan.cache.instance_type) if plan.cache else None
    ),
)
NODE = Role(
    name="node", noun="node", component="Pool", ca=keys.KUBERNETES_CA, instances=lambda _: None
)

ROLES = {role.name: role for role in (ETCD, EVENTS_ETCD, API, MONITOR, CACHE, NODE)}
"""Each comes after those that it needs, which is the order in which a rotation visits them."""
CONTROL_PLANE = tuple(role for role in ROLES.values() if role is not NODE)


def control_plane(plan: ClusterPlan) -> dict[Role, Instances]:
    """The control-plane roles that a cluster has."""
    return {role: found for role in CONTROL_PLANE if (found := role.instances(plan))}


def host_groups(plan: ClusterPlan) -> Iterator[Role]:
    """Those of them that are Auto Scaling groups behind the NLB."""
    return (role for role in control_plane(plan) if role.nlb)


def holders_of(key: str, plan: ClusterPlan) -> list[Role]:
    return [role for role in (*control_plane(plan), NODE) if key in role.keys]
