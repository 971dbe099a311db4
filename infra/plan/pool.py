"""One pool of nodes, with every size and address decided."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network

from infra.fleet.pools import EFS, Pool
from infra.plan.addresses import pool_subnets
from infra.plan.names import POOL_LABEL

GPU_LABEL = "nvidia.com/gpu.present"
"""On the Nodes of a pool whose type has NVIDIA GPUs, with the value `true`."""

_PREFIX_LENGTH = 28
# host-local keeps a prefix's first and last address, and one for the pods' gateway.
_PODS_PER_PREFIX = 13
_NVIDIA_TYPE = re.compile(r"(?!g4ad\.)(p|gr?)[0-9]")


@dataclass(frozen=True, kw_only=True)
class Taint:
    key: str
    value: str
    effect: str


@dataclass(frozen=True, kw_only=True)
class PoolPlan:
    name: str
    instance_type: str
    zone: str
    cidr: IPv4Network
    min: int
    max: int
    image: str
    prefixes: int
    gpu: bool
    labels: Mapping[str, str]
    """The fleet file's, and those that every node gets."""
    taints: tuple[Taint, ...]
    root_disk_gib: int
    spot: bool
    capacity_reservation: str | None
    placement_group: bool
    efa_interfaces: int
    preload: tuple[str, ...]
    mounts: Mapping[str, str]
    """Each directory's NFS export, as HOST:/PATH."""
    efs: tuple[str, ...]
    """The EFS filesystems among them."""

    @property
    def max_pods(self) -> int:
        return _PODS_PER_PREFIX * self.prefixes

    @property
    def subnets(self) -> tuple[IPv4Network, ...]:
        return pool_subnets(self.cidr)


def plan_pool(name: str, pool: Pool, cluster_image: str) -> PoolPlan:
    region, gpu = pool.zone[:-1], bool(_NVIDIA_TYPE.match(pool.instance_type))
    labels = {
        POOL_LABEL: name,
        "node.kubernetes.io/instance-type": pool.instance_type,
        "topology.kubernetes.io/region": region,
        "topology.kubernetes.io/zone": pool.zone,
    } | ({GPU_LABEL: "true"} if gpu else {})
    efs = {source for source in pool.mounts.values() if re.fullmatch(EFS, source)}
    # All is sorted, so that reordering the file puts no node out of date.
    return PoolPlan(
        name=name,
        instance_type=pool.instance_type,
        zone=pool.zone,
        cidr=pool.cidr,
        min=pool.min,
        max=pool.max,
        image=pool.image or cluster_image,
        prefixes=pool.prefixes,
        gpu=gpu,
        labels=dict(sorted((pool.labels | labels).items())),
        taints=tuple(map(_taint, sorted(pool.taints))),
        root_disk_gib=pool.root_disk_gib,
        spot=pool.spot,
        capacity_reservation=pool.capacity_reservation,
        placement_group=pool.placement_group,
        efa_interfaces=pool.efa_interfaces,
        preload=tuple(sorted(set(pool.preload))),
        mounts={
            path: f"{source}.efs.{region}.amazonaws.com:/" if source in efs else source
            for path, source in sorted(pool.mounts.items())
        },
        efs=tuple(sorted(efs)),
    )


def prefix_ranges(subnet: IPv4Network) -> list[IPv4Network]:
    """All of a subnet but its first eighth. One node's address in a /28 would spoil it for pods."""
    parts = (list(subnet.subnets(halvings))[1] for halvings in (3, 2, 1))
    return [part for part in parts if part.prefixlen <= _PREFIX_LENGTH]


def _taint(text: str) -> Taint:
    rest, _, effect = text.rpartition(":")
    key, _, value = rest.partition("=")
    return Taint(key=key, value=value, effect=effect)
