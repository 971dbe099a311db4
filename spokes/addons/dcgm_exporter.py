"""NVIDIA's DCGM exporter, which the monitor scrapes at each GPU node's address."""

from collections.abc import Iterator

from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, manifest
from infra.plan.pool import GPU_LABEL
from infra.release.addons import DCGM_EXPORTER
from spokes.addons.shipped import daemonset, pod_of

RUNTIME_CLASS = "kubespoke-nvidia"


def objects(plan: ClusterPlan) -> Iterator[Manifest]:
    if not plan.addons.dcgm_exporter:
        return
    # NVIDIA's runtime shows it all GPUs, where the device plugin would take them from jobs.
    yield manifest("node.k8s.io/v1", "RuntimeClass", RUNTIME_CLASS, handler="nvidia")
    pod = pod_of("DaemonSet", DCGM_EXPORTER.manifests("dcgm-exporter.yaml", plan.download_mirror))
    pod["containers"][0] |= {
        "image": DCGM_EXPORTER.image,
        "ports": [{"name": "metrics", "containerPort": ports.DCGM_EXPORTER}],
        "resources": {"limits": {"memory": "1Gi"}},
    }
    pod |= {"runtimeClassName": RUNTIME_CLASS, "hostNetwork": True}
    yield daemonset("dcgm-exporter", pod, {GPU_LABEL: "true"})
