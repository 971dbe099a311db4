"""Where the pods of an add-on run."""

from collections.abc import Iterable, Mapping

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest
from infra.plan.names import POOL_LABEL
from infra.plan.pool import PoolPlan
from infra.protocol.objects import REQUIRED

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def spread_out(plan: ClusterPlan, labels: Mapping[str, str]) -> Manifest:
    """The fields of a pod's spec that keep replicas apart, and off the nodes that jobs need."""
    selector = {"matchLabels": dict(labels)}
    # Only preferred, so that a pool of one node still runs them all.
    apart = [
        {"weight": weight, "podAffinityTerm": {"labelSelector": selector, "topologyKey": key}}
        for weight, key in ((100, "kubernetes.io/hostname"), (50, "topology.kubernetes.io/zone"))
    ]
    affinity: Manifest = {"podAntiAffinity": {_PREFERRED: apart}}
    homes = _homes(plan.pools)
    if len(homes) < len(plan.pools):
        names = {"key": POOL_LABEL, "operator": "In", "values": [pool.name for pool in homes]}
        affinity["nodeAffinity"] = {
            REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [names]}]}
        }
    return {
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "affinity": affinity,
        "tolerations": tolerating(homes),
    }


def tolerating(pools: Iterable[PoolPlan]) -> list[Manifest]:
    keys = sorted({taint.key for pool in pools for taint in pool.taints})
    return [{"key": key, "operator": "Exists"} for key in keys]


def _homes(pools: tuple[PoolPlan, ...]) -> tuple[PoolPlan, ...]:
    """Pools that are never empty and have no GPUs, untainted ones first. Failing those, any."""
    steady = tuple(pool for pool in pools if pool.min and not pool.gpu)
    return tuple(pool for pool in steady if not pool.taints) or steady or pools
