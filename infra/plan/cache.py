"""A cluster's watch cache."""

from collections.abc import Mapping
from dataclasses import dataclass

from infra.fleet import Cluster


@dataclass(frozen=True, kw_only=True)
class CachePlan:
    replicas: int
    instance_type: str
    resources: Mapping[str, tuple[str, ...] | None]
    """The namespaces that are served of each, where None stands for all."""


def plan_cache(cluster: Cluster) -> CachePlan | None:
    cache = cluster.cache
    if not cache.resources:
        return None
    return CachePlan(
        replicas=cache.replicas,
        instance_type=cache.instance_type,
        # Sorted, so that reordering them in the file replaces no host.
        resources=dict(sorted(cache.resources.items())),
    )
