"""Every object of a cluster's add-ons."""

from control_plane.daemons import daemon_rbac
from infra.keys.joining import CACHE_SERVICE
from infra.plan.addons import SMOKE_NAMESPACE, SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, manifest
from infra.protocol.cluster_info import CLUSTER_INFO
from spokes.addons import (
    coredns,
    daemonsets,
    device_plugins,
    fairness,
    gangs,
    host_access,
    kueue,
    pod_roles,
    priorities,
    queues,
    rbac,
    repair,
)

FOUNDATIONS = ("Namespace", "CustomResourceDefinition")
"""Other objects need them first, and people's work would be deleted with them."""

_BUILT_IN = {None, "default", "kube-node-lease", "kube-public", "kube-system"}


def render(plan: ClusterPlan, account_id: str, partition: str) -> list[Manifest]:
    """In an order in which they can be applied."""
    mounts = [path for pool in plan.pools for path in pool.mounts]
    objects = [
        *rbac.objects(plan.addons),
        *daemon_rbac(plan),
        *priorities.objects(plan.addons),
        *gangs.objects(plan),
        *fairness.objects(plan.addons),
        *daemonsets.objects(plan.addons),
        *host_access.objects(plan.addons.system_namespaces, mounts),
        *pod_roles.objects(plan, account_id, partition),
        *coredns.objects(plan),
        *device_plugins.objects(plan),
        *repair.objects(plan),
        manifest("v1", "ConfigMap", CLUSTER_INFO, SYSTEM_NAMESPACE, data=plan.info.as_data()),
        *kueue.objects(plan),
        *queues.objects(plan),
    ]
    used = {SMOKE_NAMESPACE, *(each["metadata"].get("namespace") for each in objects)}
    namespaces = [manifest("v1", "Namespace", name) for name in sorted(used - _BUILT_IN)]
    return sorted([*namespaces, *objects], key=lambda each: each["kind"] not in FOUNDATIONS)


def cache_service(nlb: str) -> Manifest:
    """A name alone, so that it has no endpoints for every node to follow."""
    spec = {"type": "ExternalName", "externalName": nlb}
    return manifest("v1", "Service", CACHE_SERVICE, SYSTEM_NAMESPACE, spec=spec)
