"""One cluster's network and control plane, with every size and address decided."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network

from infra.errors import BadInputError
from infra.fleet import Cluster, Fleet
from infra.plan import sizing
from infra.plan.addons import AddonsPlan, plan_addons
from infra.plan.addresses import EtcdName, member_address, subnet, vpc_blocks
from infra.plan.cache import CachePlan, plan_cache
from infra.plan.company import CompanyRules, plan_rules
from infra.plan.instance_types import Architecture
from infra.plan.monitor import MonitorPlan, plan_monitor
from infra.plan.names import ClusterNames
from infra.plan.pod_roles import PodRolePlan, plan_pod_roles
from infra.plan.pool import PoolPlan, plan_pool
from infra.protocol.cluster_info import ClusterInfo
from infra.protocol.gangs import LEAST_QPS
from infra.release import catalog, upstream
from infra.release.scheduler import NATIVE_MINOR, Scheduler, scheduler_for
from infra.release.support import minor_of


@dataclass(frozen=True, kw_only=True)
class ZonePlan:
    name: str
    control: IPv4Network
    """API hosts, the load balancer and whatever else takes an address from AWS."""
    etcd: IPv4Network
    """All etcd members and the monitor, so that no one else ever takes their addresses."""
    transit: IPv4Network
    public: IPv4Network
    elb: IPv4Network
    """The load balancer controller's, which must not use up the addresses of API hosts."""


@dataclass(frozen=True, kw_only=True)
class ApiPlan:
    servers: int
    instance_type: str
    heap_gb: float
    memory_limit_mib: int
    max_requests_inflight: int
    max_mutating_requests_inflight: int
    controller_qps: int
    scheduler_qps: int
    extra_flags: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class MemberPlan:
    name: str
    zone: str
    address: IPv4Address


@dataclass(frozen=True, kw_only=True)
class EtcdPlan:
    name: EtcdName
    instance_type: str
    quota_bytes: int
    disk_gib: int
    disk_iops: int
    members: tuple[MemberPlan, ...]


@dataclass(frozen=True, kw_only=True)
class ClusterPlan:
    fleet: str
    name: str
    account: str | None
    """The only one that it may be in, if the fleet file says."""
    region: str
    rules: CompanyRules
    cidr: IPv4Network
    hub_cidr: IPv4Network
    office_cidrs: tuple[IPv4Network, ...]
    spokes_cidr: IPv4Network
    service_cidr: IPv4Network
    kubernetes: str
    image: str
    binaries: str
    etcd_version: str
    etcd_version_chosen: bool
    """Whether the fleet file names it."""
    download_mirror: str | None
    image_mirror: str | None
    gang_scheduling: bool
    timers: str
    max_nodes: int
    vpc_blocks: tuple[IPv4Network, ...]
    """The first is the VPC's primary block."""
    zones: tuple[ZonePlan, ...]
    nat_zones: tuple[str, ...]
    addons: AddonsPlan
    pod_roles: tuple[PodRolePlan, ...]
    cache: CachePlan | None
    api: ApiPlan
    etcd: EtcdPlan
    events_etcd: EtcdPlan
    pools: tuple[PoolPlan, ...]
    monitor: MonitorPlan
    backup_minutes: int
    backup_days: int
    log_days: int
    vpn_groups: tuple[str, ...]
    """The SAML groups that the VPN lets through to this cluster. None while the VPN is off."""
    access: Mapping[str, tuple[str, ...]]
    """The Kubernetes groups of each IAM role or user, by its ARN as written."""

    @property
    def names(self) -> ClusterNames:
        return ClusterNames(self.fleet, self.name, self.region)

    @property
    def info(self) -> ClusterInfo:
        return ClusterInfo(
            name=self.name,
            gang_scheduling=self.gang_scheduling,
            pools=tuple(pool.info for pool in self.pools),
            teams=self.addons.teams,
        )

    @property
    def has_queues(self) -> bool:
        return any(team.quota for team in self.addons.teams)

    @property
    def native_gangs(self) -> bool:
        """Whether gangs are on, and are Kubernetes' own."""
        return self.gang_scheduling and minor_of(self.kubernetes) >= NATIVE_MINOR

    @property
    def coscheduler(self) -> Scheduler | None:
        """The build that takes the stock scheduler's place, if gangs need one."""
        return scheduler_for(self.kubernetes) if self.gang_scheduling else None

    @property
    def architectures(self) -> list[Architecture]:
        """Of its hosts."""
        return sorted({"amd64", *(pool.architecture for pool in self.pools)})

    @property
    def dns_address(self) -> IPv4Address:
        return self.service_cidr[10]


def plan_cluster(fleet: Fleet, name: str) -> ClusterPlan:
    if name not in fleet.clusters:
        raise BadInputError(
            f"Fleet {fleet.name} has no cluster {name}; choose from {', '.join(fleet.clusters)}"
        )
    cluster = fleet.clusters[name]
    chosen, size = cluster.control_plane, sizing.size_for(cluster.max_nodes)
    zones = sorted(fleet.zones)
    etcd_zones = sorted(chosen.etcd_zones or zones[:3])
    pools = tuple(plan_pool(*each, cluster.image) for each in sorted(cluster.pools.items()))
    names, addons = ClusterNames(fleet.name, name, fleet.region), plan_addons(cluster, pools)

    def store(store: EtcdName, count: int) -> EtcdPlan:
        return EtcdPlan(
            name=store,
            instance_type=chosen.etcd_type or size.etcd_type,
            quota_bytes=chosen.etcd_quota_mib << 20,
            disk_gib=chosen.etcd_disk_gib,
            disk_iops=size.etcd_iops,
            members=tuple(_member(cluster.cidr, store, i, etcd_zones) for i in range(count)),
        )

    return ClusterPlan(
        fleet=fleet.name,
        name=name,
        account=fleet.account,
        region=fleet.region,
        rules=plan_rules(fleet, cluster.tags),
        cidr=cluster.cidr,
        hub_cidr=fleet.hub.cidr,
        office_cidrs=tuple(sorted(fleet.hub.office_cidrs)),
        spokes_cidr=fleet.spokes_cidr,
        service_cidr=cluster.service_cidr,
        kubernetes=cluster.kubernetes,
        image=cluster.image,
        binaries=cluster.binaries,
        etcd_version=chosen.etcd_version or _default_etcd(cluster),
        etcd_version_chosen=chosen.etcd_version is not None,
        download_mirror=cluster.download_mirror,
        image_mirror=cluster.image_mirror,
        gang_scheduling=cluster.gang_scheduling,
        timers=cluster.timers,
        max_nodes=cluster.max_nodes,
        vpc_blocks=vpc_blocks(cluster.cidr, (pool.cidr for pool in cluster.pools.values())),
        zones=tuple(_zone(cluster.cidr, zone) for zone in zones),
        nat_zones=tuple(zones if cluster.nat == "per-zone" else etcd_zones[:1]),
        addons=addons,
        pod_roles=plan_pod_roles(names, cluster.pod_roles, addons.with_roles, fleet.iam.path),
        cache=plan_cache(cluster),
        api=_api(cluster, size),
        etcd=store("etcd", chosen.etcd_members or size.etcd_members),
        events_etcd=store("events-etcd", chosen.events_etcd_members or size.events_etcd_members),
        pools=pools,
        monitor=plan_monitor(cluster, etcd_zones[0]),
        backup_minutes=chosen.backup_minutes,
        backup_days=chosen.backup_days,
        log_days=cluster.logs.days,
        vpn_groups=tuple(sorted(set(cluster.vpn_groups))) if fleet.hub.vpn else (),
        # Sorted, so that reordering them in the file changes nothing.
        access={arn: tuple(sorted(set(groups))) for arn, groups in sorted(cluster.access.items())},
    )


def _default_etcd(cluster: Cluster) -> str:
    packaged = cluster.binaries == "packaged"
    return catalog.ETCD_VERSION if packaged else upstream.default_etcd(cluster.kubernetes)


def _zone(cidr: IPv4Network, zone: str) -> ZonePlan:
    return ZonePlan(
        name=zone,
        control=subnet(cidr, "control", zone),
        etcd=subnet(cidr, "etcd", zone),
        transit=subnet(cidr, "transit", zone),
        public=subnet(cidr, "public", zone),
        elb=subnet(cidr, "elb", zone),
    )


def _api(cluster: Cluster, size: sizing.Sizing) -> ApiPlan:
    chosen = cluster.control_plane
    instance_type = chosen.api_server_type or size.api_server_type
    return ApiPlan(
        servers=chosen.api_servers or size.api_servers,
        instance_type=instance_type,
        heap_gb=size.heap_gb,
        memory_limit_mib=sizing.memory_limit_mib(instance_type),
        max_requests_inflight=size.max_requests_inflight,
        max_mutating_requests_inflight=size.max_mutating_requests_inflight,
        controller_qps=size.controller_qps,
        scheduler_qps=max(size.scheduler_qps, LEAST_QPS if cluster.gang_scheduling else 0),
        # Sorted, so that reordering them in the file replaces no server.
        extra_flags=dict(sorted(chosen.api_server_flags.items())),
    )


def _member(cidr: IPv4Network, store: EtcdName, index: int, zones: list[str]) -> MemberPlan:
    zone = zones[index % len(zones)]
    address = member_address(cidr, store, index, zone)
    return MemberPlan(name=f"{store}-{index}", zone=zone, address=address)
