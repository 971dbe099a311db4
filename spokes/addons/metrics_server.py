"""metrics-server, for `kubectl top` and HorizontalPodAutoscalers."""

from collections.abc import Iterator
from functools import partial

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest
from infra.release.addons import METRICS_SERVER
from spokes.addons.shipped import as_own, one, pod_of, resources, service, two_replicas

NAME = "metrics-server"
API_SERVICE = "v1beta1.metrics.k8s.io"

_SCRAPES_A_SECOND = 125


def objects(plan: ClusterPlan) -> Iterator[Manifest]:
    if not plan.addons.metrics_server:
        return
    shipped = partial(METRICS_SERVER.manifests, mirror=plan.download_mirror)
    yield from shipped("manifests/base/rbac.yaml")
    yield from map(as_own, shipped("manifests/base/apiservice.yaml"))
    [port] = one("Service", shipped("manifests/base/service.yaml"))["spec"]["ports"]
    yield service(NAME, port)

    pod = pod_of("Deployment", shipped("manifests/base/deployment.yaml"))
    [container] = pod["containers"]
    own = {
        "--kubelet-preferred-address-types": "InternalIP",  # nodes' names do not resolve
        "--metric-resolution": f"{max(15, plan.max_nodes // _SCRAPES_A_SECOND)}s",
    }
    kept = [flag for flag in container["args"] if flag.partition("=")[0] not in own]
    container |= {
        "image": METRICS_SERVER.image,
        "args": [*kept, *map("=".join, own.items())],
        # Its makers' 2 MiB a node. Their 1m a node is for a scrape every 15 s, by one replica.
        "resources": resources(100 + plan.max_nodes // 8, 200 + 2 * plan.max_nodes),
    }
    yield from two_replicas(plan, NAME, pod)
