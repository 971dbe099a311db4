"""A cluster's watch cache."""

from collections.abc import Mapping
from dataclasses import dataclass

from infra.fleet import Cluster
from infra.plan.sizing import LARGE_CLUSTER_NODES, size_for


@dataclass(frozen=True, kw_only=True)
class CachePlan:
    replicas: int
    instance_type: str
    resources: Mapping[str, tuple[str, ...] | None]
    """The namespaces that pods may read of each, where None stands for all."""


def plan_cache(cluster: Cluster) -> CachePlan | None:
    cache = cluster.cache
    by_default = bool(cache.resources) or cluster.max_nodes >= LARGE_CLUSTER_NODES
    if not (by_default if cache.enabled is None else cache.enabled):
        return None
    return CachePlan(
        replicas=cache.replicas or size_for(cluster.max_nodes).cache_replicas,
        instance_type=cache.instance_type,
        # Sorted, so that reordering them in the file replaces no host.
        resources=dict(sorted(cache.resources.items())),
    )
