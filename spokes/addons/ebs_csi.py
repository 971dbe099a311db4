"""The EBS CSI driver, and the default StorageClass."""

from collections.abc import Iterator

from infra.plan.addons import EBS_ACCOUNT
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, manifest
from infra.plan.names import CLAIMED_VOLUME
from infra.release.addons import EBS_CSI
from spokes.addons.pod_roles import with_pod_role
from spokes.addons.shipped import (
    as_own,
    daemonset,
    in_kube_system,
    one,
    pod_of,
    resources,
    tags_flag,
    two_replicas,
)

DRIVER = "ebs.csi.aws.com"

_PLUGIN = "ebs-plugin"
_SIDECARS = ("attacher", "provisioner", "resizer")


def objects(plan: ClusterPlan) -> Iterator[Manifest]:
    if not plan.addons.ebs_csi:
        return

    def shipped(file: str) -> list[Manifest]:
        return EBS_CSI.manifests(f"deploy/kubernetes/base/{file}.yaml", plan.download_mirror)

    rights = (f"clusterrole{kind}-{each}" for each in _SIDECARS for kind in ("", "binding"))
    for file in (*rights, "role-leases", "rolebinding-leases"):
        yield from in_kube_system(shipped(file))
    driver = one("CSIDriver", shipped("csidriver"))
    del driver["spec"]["nodeAllocatableUpdatePeriodSeconds"]  # every kubelet would poll the API
    yield as_own(driver)
    controller = _controller(plan, pod_of("Deployment", shipped("controller")))
    yield from two_replicas(plan, "ebs-csi-controller", controller)
    yield daemonset("ebs-csi-node", _node(pod_of("DaemonSet", shipped("node"))))
    yield _storage_class(plan)


def _controller(plan: ClusterPlan, pod: Manifest) -> Manifest:
    containers = {each["name"]: each for each in pod["containers"]}
    del containers["csi-snapshotter"]  # its CRDs and their controller are another project's
    for name in ("csi-provisioner", "csi-attacher"):  # each holds every Node or CSINode
        containers[name]["resources"] = resources(10, 128 + plan.max_nodes // 4)
    plugin = containers[_PLUGIN]
    plugin["image"] = EBS_CSI.image
    plugin["args"].append(f"--extra-tags={tags_flag(plan, CLAIMED_VOLUME)}")
    signed = with_pod_role({**pod, "serviceAccountName": EBS_ACCOUNT, "containers": [plugin]})
    containers[_PLUGIN] = signed["containers"][0]
    return signed | {"containers": list(containers.values())}


def _node(pod: Manifest) -> Manifest:
    """It asks the metadata service and not the API, which only the host's network reaches."""
    plugin = next(each for each in pod["containers"] if each["name"] == _PLUGIN)
    plugin["image"] = EBS_CSI.image
    plugin["args"].append("--metadata-sources=imds")
    del plugin["lifecycle"], pod["serviceAccountName"], pod["affinity"]
    return pod | {"hostNetwork": True}


def _storage_class(plan: ClusterPlan) -> Manifest:
    key = {"kmsKeyId": plan.rules.kms_key} if plan.rules.kms_key else {}
    return manifest(
        "storage.k8s.io/v1",
        "StorageClass",
        "gp3",
        annotations={"storageclass.kubernetes.io/is-default-class": "true"},
        provisioner=DRIVER,
        parameters={"type": "gp3", "encrypted": "true", **key},
        volumeBindingMode="WaitForFirstConsumer",  # a volume stays in the zone that it is made in
        allowVolumeExpansion=True,
    )
