"""Every host that a fleet has with its pools at `max`, and while its groups are rolled."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from control_plane.api import group
from control_plane.cache import group as cache_group
from control_plane.etcd import store as etcd_store
from control_plane.monitor import host as monitor_host
from infra.plan.cluster import ClusterPlan


@dataclass(frozen=True, kw_only=True)
class Hosts:
    """Some of a kind."""

    cluster: str
    name: str
    instance_type: str
    image: str
    count: int
    zones: tuple[str, ...]
    """They are spread evenly."""
    root_gib: int
    data_gib: int = 0
    is_pool: bool = False
    memory_mib: int = 0
    prefixes: int = 0
    efa_interfaces: int = 0
    spot: bool = False

    @property
    def interfaces(self) -> int:
        return max(1, self.efa_interfaces)

    def in_zone(self, zone: str) -> int:
        return ceil(self.count / len(self.zones)) if zone in self.zones else 0

    def __str__(self) -> str:
        return f"{self.cluster}'s {self.name}"


def hosts_of(plan: ClusterPlan) -> Iterator[Hosts]:
    yield Hosts(
        cluster=plan.name,
        name="API servers",
        instance_type=plan.api.instance_type,
        image=plan.image,
        count=plan.api.servers + 1,
        zones=tuple(zone.name for zone in plan.zones),
        root_gib=group.ROOT_DISK_GIB,
        memory_mib=plan.api.memory_limit_mib,
    )
    for store in (plan.etcd, plan.events_etcd):
        yield Hosts(
            cluster=plan.name,
            name=store.name,
            instance_type=store.instance_type,
            image=plan.image,
            count=len(store.members),
            zones=tuple(sorted({member.zone for member in store.members})),
            root_gib=etcd_store.ROOT_DISK_GIB,
            data_gib=store.disk_gib,
        )
    yield Hosts(
        cluster=plan.name,
        name="monitor",
        instance_type=plan.monitor.instance_type,
        image=plan.image,
        count=1,
        zones=(plan.monitor.zone,),
        root_gib=monitor_host.ROOT_DISK_GIB,
        data_gib=plan.monitor.disk_gib,
    )
    if plan.cache:
        yield Hosts(
            cluster=plan.name,
            name="cache",
            instance_type=plan.cache.instance_type,
            image=plan.image,
            count=plan.cache.replicas + 1,
            zones=tuple(zone.name for zone in plan.zones),
            root_gib=cache_group.ROOT_DISK_GIB,
        )
    for pool in plan.pools:
        yield Hosts(
            cluster=plan.name,
            name=f"pool {pool.name}",
            instance_type=pool.instance_type,
            image=pool.image,
            count=pool.max,
            zones=(pool.zone,),
            root_gib=pool.root_disk_gib,
            is_pool=True,
            prefixes=pool.prefixes,
            efa_interfaces=pool.efa_interfaces,
            spot=pool.spot,
        )
