"""NVIDIA's and AWS's device plugins, which offer a node's GPUs and EFA devices to its kubelet."""

from collections.abc import Iterator, Mapping

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest
from infra.plan.names import partition_of
from infra.plan.pool import GPU_LABEL
from infra.protocol.health import RECOVERY_XID, XID_REMEDIES
from infra.protocol.topology import EFA_LABEL
from spokes.addons.shipped import daemonset

NVIDIA_IMAGE = "nvcr.io/nvidia/k8s-device-plugin:v0.19.3"
FATAL_XIDS = {*XID_REMEDIES, RECOVERY_XID}

_EKS_REGISTRIES = {
    "aws": "602401143452.dkr.ecr.us-west-2.amazonaws.com",
    "aws-us-gov": "013241004608.dkr.ecr.us-gov-west-1.amazonaws.com",
}
_SOCKETS = "/var/lib/kubelet/device-plugins"
_LAST_XID = 200


def efa_image(region: str) -> str:
    return f"{_EKS_REGISTRIES[partition_of(region)]}/eks/aws-efa-k8s-device-plugin:v0.5.20"


def objects(plan: ClusterPlan) -> Iterator[Manifest]:
    if any(pool.gpu for pool in plan.pools):
        yield _nvidia()
    # It crashes on a node without EFA.
    if any(pool.efa_cards for pool in plan.pools):
        devices = {"name": "devices", "hostPath": {"path": "/dev/infiniband"}}
        container = {"image": efa_image(plan.region)}
        volumes = {"/dev/infiniband": devices}
        yield _plugin("efa-device-plugin", EFA_LABEL, container, volumes, hostNetwork=True)


def _nvidia() -> Manifest:
    harmless = (xid for xid in range(1, _LAST_XID + 1) if xid not in FATAL_XIDS)
    settings = {
        # With CDI the devices are in a container's own spec, so no reload of systemd takes them.
        # The variable serves nodes whose default runtime is still NVIDIA's.
        "DEVICE_LIST_STRATEGY": "envvar,cdi-cri",
        # By default nearly any Xid withdraws its GPU until the plugin restarts.
        "DP_DISABLE_HEALTHCHECKS": ",".join(map(str, harmless)),
    }
    container = {
        "image": NVIDIA_IMAGE,
        "env": [{"name": name, "value": value} for name, value in settings.items()],
    }
    volumes = {
        # It runs under plain runc, and finds the driver's libraries here.
        "/driver-root": {"name": "driver-root", "hostPath": {"path": "/"}},
        "/var/run/cdi": {
            "name": "cdi",
            "hostPath": {"path": "/var/run/cdi", "type": "DirectoryOrCreate"},
        },
    }
    return _plugin("nvidia-device-plugin", GPU_LABEL, container, volumes)


def _plugin(
    name: str, label: str, container: Manifest, volumes: Mapping[str, Manifest], **of_pod: object
) -> Manifest:
    volumes = {_SOCKETS: {"name": "sockets", "hostPath": {"path": _SOCKETS}}, **volumes}
    mounts = [
        {"name": volume["name"], "mountPath": path, "readOnly": volume["hostPath"]["path"] == "/"}
        for path, volume in volumes.items()
    ]
    own = {"name": name, "securityContext": {"privileged": True}, "volumeMounts": mounts}
    pod = {"containers": [own | container], "volumes": list(volumes.values()), **of_pod}
    return daemonset(name, pod, {label: "true"})
