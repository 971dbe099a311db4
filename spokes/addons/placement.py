from collections.abc import Mapping

from infra.plan.cluster import ClusterPlan
from spokes.addons.manifests import Manifest


def spread_out(plan: ClusterPlan, labels: Mapping[str, str]) -> Manifest:
    return {"nodeSelector": {"kubernetes.io/os": "linux"}}
