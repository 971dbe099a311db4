"""Every host that a fleet has with its pools at `max`, and while its groups are rolled."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

from infra.plan.cluster import ClusterPlan
from infra.plan.instance_types import Architecture
from infra.plan.pool import PoolPlan
from infra.plan.roles import API, control_plane


@dataclass(frozen=True, kw_only=True)
class HostSet:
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
    memory_mib: int = 0
    pool: PoolPlan | None = None

    @property
    def architecture(self) -> Architecture:
        return self.pool.architecture if self.pool else "amd64"

    @property
    def prefixes(self) -> int:
        return self.pool.prefixes if self.pool else 0

    @property
    def interfaces(self) -> int:
        return 1 + len(self.pool.efa_cards if self.pool else ())

    def in_zone(self, zone: str) -> int:
        return ceil(self.count / len(self.zones)) if zone in self.zones else 0

    def __str__(self) -> str:
        return f"{self.cluster}'s {self.name}"


def hosts_of(plan: ClusterPlan) -> Iterator[HostSet]:
    for role, instances in control_plane(plan).items():
        yield HostSet(
            cluster=plan.name,
            name=f"{role.noun}s" if role is API else role.name,
            instance_type=instances.type,
            image=plan.image,
            # In an Auto Scaling group, a successor comes before its predecessor goes.
            count=instances.count + bool(role.nlb),
            zones=instances.zones,
            root_gib=role.root_disk_gib,
            data_gib=instances.data_disk_gib,
            memory_mib=plan.api.memory_limit_mib if role is API else 0,
        )
    for pool in plan.pools:
        yield HostSet(
            cluster=plan.name,
            name=f"pool {pool.name}",
            instance_type=pool.instance_type,
            image=pool.image,
            count=pool.max,
            zones=(pool.zone,),
            root_gib=pool.root_disk_gib,
            pool=pool,
        )
