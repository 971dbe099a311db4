"""NVIDIA's device plugin, which offers a node's GPUs to kubelet as `nvidia.com/gpu`."""

from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import DO_NOT_WAIT, Manifest, manifest
from infra.plan.pool import GPU_LABEL

IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.17.4"

_NAME = "nvidia-device-plugin"
_SOCKETS = "/var/lib/kubelet/device-plugins"


def objects(plan: ClusterPlan) -> list[Manifest]:
    if not any(pool.gpu for pool in plan.pools):
        return []
    labels = {"app.kubernetes.io/name": _NAME}
    container = {
        "name": _NAME,
        "image": IMAGE,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "sockets", "mountPath": _SOCKETS}],
    }
    pod = {
        "automountServiceAccountToken": False,  # it talks to kubelet alone
        "priorityClassName": "system-node-critical",
        "nodeSelector": {GPU_LABEL: "true"},
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [{"name": "sockets", "hostPath": {"path": _SOCKETS}}],
    }
    spec = {
        "selector": {"matchLabels": labels},
        # The default, one node at a time, would take a day on thousands.
        "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "5%"}},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return [
        manifest(
            "apps/v1", "DaemonSet", _NAME, SYSTEM_NAMESPACE, annotations=DO_NOT_WAIT, spec=spec
        )
    ]
