"""One pool of nodes, with every size and address decided."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from ipaddress import IPv4Network
from typing import Any

from infra.durations import seconds_of
from infra.fleet.filesystems import parse_filesystem
from infra.fleet.pools import Pool, Repair
from infra.plan.addresses import pool_subnets
from infra.plan.instance_types import (
    Architecture,
    InstanceType,
    architecture_by_name,
    has_gpus_by_name,
    look_up,
)
from infra.plan.names import POOL_LABEL
from infra.protocol.capacity_blocks import BLOCK_LABEL
from infra.protocol.cluster_info import Autoscale, PoolInfo
from infra.protocol.topology import EFA_LABEL

GPU_LABEL = "nvidia.com/gpu.present"
"""On the Nodes of a pool whose type has NVIDIA GPUs, with the value `true`."""

_PREFIX_LENGTH = 28
# host-local keeps a prefix's first and last address, and one for the pods' gateway.
_PODS_PER_PREFIX = 13


@dataclass(frozen=True, kw_only=True)
class Taint:
    key: str
    value: str
    effect: str


@dataclass(frozen=True, kw_only=True)
class PoolPlan:
    name: str
    instance_type: str
    facts: InstanceType | None
    """None for a type that is newer than the table."""
    architecture: Architecture
    zone: str
    cidr: IPv4Network
    min: int
    max: int
    spares: int
    autoscale: Autoscale | None
    repair: Repair
    image: str
    prefixes: int
    gpu: bool
    labels: Mapping[str, str]
    """The fleet file's, and those that every node gets."""
    taints: tuple[Taint, ...]
    root_disk_gib: int
    root_disk_throughput: int
    instance_store: bool
    """Whether local disks hold images and scratch."""
    spot: bool
    capacity_reservation: str | None
    capacity_block: str | None
    placement_group: bool
    efa_cards: tuple[int, ...]
    """The network cards that get an EFA interface."""
    preload: tuple[str, ...]
    mounts: Mapping[str, str]
    """Each directory's source, as `mount` takes it."""
    first_mount: str | None
    """As the fleet file has them, so that one more at the end moves no job's checkpoints."""
    efs: tuple[str, ...]
    """The ids of the EFS filesystems among them."""
    lustre: tuple[str, ...]
    """The ids of the Lustre filesystems, or else their hosts."""
    security_groups: tuple[str, ...]
    kubelet: Mapping[str, Any]
    boot_script: str | None
    tags: Mapping[str, str]
    """Its own, without the cluster's."""

    @property
    def max_pods(self) -> int:
        return _PODS_PER_PREFIX * self.prefixes

    @property
    def is_tested(self) -> bool:
        """Whether there is anything to test before a node takes work."""
        return bool(self.gpu or self.efa_cards or self.repair.test)

    @property
    def subnets(self) -> tuple[IPv4Network, ...]:
        return pool_subnets(self.cidr)

    @property
    def info(self) -> PoolInfo:
        facts = self.facts
        return PoolInfo(
            name=self.name,
            instance_type=self.instance_type,
            max=self.max,
            spares=self.spares,
            gpu=self.gpu,
            gpus=facts.gpus if facts else 0,
            vcpus=facts.vcpus if facts else 0,
            memory_mib=facts.memory_mib if facts else 0,
            efa_devices=len(self.efa_cards),
            max_pods=self.max_pods,
            labels=self.labels,
            taints=tuple(map(asdict, self.taints)),
            mounts=tuple(self.mounts),
            first_mount=self.first_mount,
            prepaid=bool(self.capacity_reservation or self.capacity_block),
            autoscale=self.autoscale,
        )


def plan_pool(name: str, pool: Pool, cluster_image: str) -> PoolPlan:
    region, facts = pool.zone[:-1], look_up(pool.instance_type)
    gpu = bool(facts.gpus) if facts else has_gpus_by_name(pool.instance_type)
    efa_cards = _efa_cards(pool, facts)
    labels = {
        POOL_LABEL: name,
        "node.kubernetes.io/instance-type": pool.instance_type,
        "topology.kubernetes.io/region": region,
        "topology.kubernetes.io/zone": pool.zone,
        GPU_LABEL: "true" if gpu else None,
        EFA_LABEL: "true" if efa_cards else None,
        BLOCK_LABEL: pool.capacity_block,
    }
    mounts = {path: parse_filesystem(typed) for path, typed in sorted(pool.mounts.items())}

    def mounted(kind: str) -> tuple[str, ...]:
        return tuple(sorted({str(fs.id or fs.host) for fs in mounts.values() if fs.kind == kind}))

    # All is sorted, so that reordering the file puts no node out of date.
    return PoolPlan(
        name=name,
        instance_type=pool.instance_type,
        facts=facts,
        architecture=pool.architecture
        or (facts.architecture if facts else architecture_by_name(pool.instance_type)),
        zone=pool.zone,
        cidr=pool.cidr,
        min=pool.min,
        max=pool.max,
        spares=pool.spares,
        autoscale=_autoscale(pool),
        repair=pool.repair,
        image=pool.image or cluster_image,
        prefixes=pool.prefixes,
        gpu=gpu,
        labels=dict(sorted((pool.labels | {k: v for k, v in labels.items() if v}).items())),
        taints=tuple(map(_taint, sorted(pool.taints))),
        root_disk_gib=pool.root_disk_gib,
        root_disk_throughput=pool.root_disk_throughput or (500 if gpu else 250),
        instance_store=pool.instance_store == "raid0" and (facts is None or facts.disks > 0),
        spot=pool.spot,
        capacity_reservation=pool.capacity_reservation,
        capacity_block=pool.capacity_block,
        placement_group=pool.placement_group,
        efa_cards=efa_cards,
        preload=tuple(sorted(set(pool.preload))),
        mounts={path: filesystem.source(region) for path, filesystem in mounts.items()},
        first_mount=next(iter(pool.mounts), None),
        efs=mounted("efs"),
        lustre=mounted("lustre"),
        security_groups=tuple(sorted(set(pool.security_groups))),
        kubelet=pool.kubelet,
        boot_script=pool.boot_script,
        tags=dict(sorted(pool.tags.items())),
    )


def misfits(pool: PoolPlan, facts: InstanceType) -> Iterator[tuple[str, str, str]]:
    """Each key that the type cannot serve, with what is so of the type and the fix."""
    if pool.architecture != (architecture := facts.architecture):
        yield "architecture", f"is {architecture}", f"write `architecture: {architecture}`"
    if not facts.prefixes:
        yield "instance_type", "is no Nitro type, so it takes no prefixes", "choose a newer type"
    elif pool.prefixes > (slots := facts.prefixes):
        yield "prefixes", f"has room for {slots} prefixes", f"set `prefixes` to at most {slots}"
    if len(pool.efa_cards) > (most := len(facts.efa_cards)):
        fix = f"set `efa_interfaces` to at most {most}" if most else "remove `efa_interfaces`"
        yield "efa_interfaces", f"has {most} EFA interfaces", fix
    elif lacking := set(pool.efa_cards) - set(facts.efa_cards):
        fix = "upgrade kubespoke, or set `efa_interfaces` to 0"
        yield "efa_interfaces", f"has no EFA on card {min(lacking)}", fix
    if pool.spot and "spot" not in facts.markets:
        yield "spot", "is not sold as spot", "remove `spot`"
    elif facts.markets == ("capacity-block",) and not pool.capacity_block:
        yield "instance_type", "is sold only in Capacity Blocks", "name one in `capacity_block`"
    # The types that come in Blocks change faster than the table, but all have accelerators.
    elif pool.capacity_block and not facts.gpus and "capacity-block" not in facts.markets:
        yield "capacity_block", "is not sold in Capacity Blocks", "write `capacity_reservation`"


def _autoscale(pool: Pool) -> Autoscale | None:
    if not (chosen := pool.autoscale):
        return None
    idle, launch = seconds_of(chosen.idle), seconds_of(chosen.launch_timeout)
    return Autoscale(idle_seconds=idle, launch_seconds=launch)


def _efa_cards(pool: Pool, facts: InstanceType | None) -> tuple[int, ...]:
    if pool.efa_interfaces is None:
        return facts.efa_cards if facts and facts.gpus else ()
    if facts and pool.efa_interfaces <= len(facts.efa_cards):
        return facts.efa_cards[: pool.efa_interfaces]
    return tuple(range(pool.efa_interfaces))


def prefix_ranges(subnet: IPv4Network) -> list[IPv4Network]:
    """All of a subnet but its first eighth. One node's address in a /28 would spoil it for pods."""
    parts = (list(subnet.subnets(halvings))[1] for halvings in (3, 2, 1))
    return [part for part in parts if part.prefixlen <= _PREFIX_LENGTH]


def _taint(text: str) -> Taint:
    rest, _, effect = text.rpartition(":")
    key, _, value = rest.partition("=")
    return Taint(key=key, value=value, effect=effect)
