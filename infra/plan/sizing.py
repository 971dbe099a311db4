"""How large a control plane must be for a number of nodes.

The anchor is OpenAI's report: API server heap grows linearly with nodes, to 70 GB at 7,500.
Request limits, client rates and etcd's disks follow upstream's 5,000-node scalability jobs.
"""

from dataclasses import dataclass

from infra.plan.instance_types import control_plane_gib

REPORTED_NODES = 7_500
REPORTED_HEAP_GB = 70
MAX_NODES = 2 * REPORTED_NODES
LARGE_CLUSTER_NODES = 2_500

ETCD_QUOTA_BYTES = 8 * 2**30
ETCD_DISK_GIB = 64
"""Holds a full database, its defrag copy, a snapshot and the log. Constant: EBS cannot shrink."""

_GIB_PER_GB = 10**9 / 2**30
_API_SERVER_SHARE = 0.75  # of a host's memory; the controller manager and scheduler need the rest
_API_SERVER_TYPES = (
    "m7i.large",
    "m7i.xlarge",
    "m7i.2xlarge",
    "r7i.2xlarge",
    "r7i.4xlarge",
    "r7i.8xlarge",
    "r7i.12xlarge",
)
# From this many nodes: the instance type and the disk's IOPS.
_ETCD_TIERS = (
    (5_000, "m7i.4xlarge", 10_000),
    (LARGE_CLUSTER_NODES, "m7i.2xlarge", 6_000),
    (500, "m7i.xlarge", 3_000),
    (0, "m7i.large", 3_000),
)


@dataclass(frozen=True, kw_only=True)
class Sizing:
    api_servers: int
    api_server_type: str
    heap_gb: float
    max_requests_inflight: int
    max_mutating_requests_inflight: int
    controller_qps: int
    scheduler_qps: int
    etcd_members: int
    events_etcd_members: int
    etcd_type: str
    etcd_iops: int
    cache_replicas: int


def size_for(nodes: int) -> Sizing:
    heap_gb = round(REPORTED_HEAP_GB * nodes / REPORTED_NODES, 2)
    replicas = 5 if nodes >= LARGE_CLUSTER_NODES else 3
    inflight = max(400, nodes * 2 // 5)
    _, etcd_type, etcd_iops = next(tier for tier in _ETCD_TIERS if nodes >= tier[0])
    return Sizing(
        api_servers=replicas,
        # Go lets a heap double between collections, and a lost server's clients land on the rest.
        api_server_type=next(kind for kind in _API_SERVER_TYPES if holds(kind, 2 * heap_gb)),
        heap_gb=heap_gb,
        max_requests_inflight=inflight,
        max_mutating_requests_inflight=inflight // 2,
        controller_qps=min(max(100, nodes // 10), 500),
        scheduler_qps=min(max(100, nodes // 25), 300),
        etcd_members=replicas,
        events_etcd_members=3,
        etcd_type=etcd_type,
        etcd_iops=etcd_iops,
        # A node holds up to six watches and a replica 40,000, so the rest can carry a lost one's.
        cache_replicas=max(2, -(-nodes // 2_500)),
    )


def memory_gib(instance_type: str) -> int:
    gib = control_plane_gib(instance_type)
    assert gib, f"the fleet's rules refuse {instance_type}"
    return gib


def memory_limit_mib(instance_type: str) -> int:
    """The API server's GOMEMLIMIT on this kind of host."""
    return int(memory_gib(instance_type) * 1024 * _API_SERVER_SHARE)


def holds(instance_type: str, heap_gb: float) -> bool:
    return heap_gb * _GIB_PER_GB * 1024 <= memory_limit_mib(instance_type)
