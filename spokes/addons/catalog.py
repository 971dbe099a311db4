"""Every object of a cluster's add-ons."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from control_plane.daemons import daemon_rbac
from infra.keys.joining import CACHE_SERVICE
from infra.plan.addons import SMOKE_NAMESPACE, SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, manifest
from infra.protocol.cluster_info import CLUSTER_INFO
from spokes.addons import (
    coredns,
    daemonsets,
    dcgm_exporter,
    device_plugins,
    ebs_csi,
    fairness,
    gangs,
    host_access,
    kueue,
    load_balancers,
    metrics_server,
    network_policy,
    pod_roles,
    priorities,
    queues,
    rbac,
    repair,
)

FOUNDATIONS = ("Namespace", "CustomResourceDefinition")
"""Other objects need them first, and people's work would be deleted with them."""

_BUILT_IN = {None, "default", "kube-node-lease", "kube-public", "kube-system"}


@dataclass(frozen=True, kw_only=True)
class Found:
    """What the add-ons must know of the deployed cluster."""

    account_id: str
    partition: str
    nlb: str
    """Its DNS name."""
    vpc_id: str = ""
    webhook_certificate: Mapping[str, str] = field(default_factory=dict)
    """This and the VPC are for the load balancer controller."""


def render(plan: ClusterPlan, found: Found) -> list[Manifest]:
    """In an order in which they can be applied."""
    objects = [
        *rbac.objects(plan.addons),
        *daemon_rbac(plan),
        *priorities.objects(plan.addons),
        *gangs.objects(plan),
        *fairness.objects(plan.addons),
        *daemonsets.objects(plan.addons),
        *host_access.objects(plan),
        *pod_roles.objects(plan, found.account_id, found.partition),
        *coredns.objects(plan),
        *device_plugins.objects(plan),
        *repair.objects(plan),
        manifest("v1", "ConfigMap", CLUSTER_INFO, SYSTEM_NAMESPACE, data=plan.info.as_data()),
        *kueue.objects(plan),
        *queues.objects(plan),
        *network_policy.objects(plan, found.nlb),
        *metrics_server.objects(plan),
        *ebs_csi.objects(plan),
        *dcgm_exporter.objects(plan),
    ]
    if plan.addons.load_balancer_controller:
        objects += load_balancers.objects(plan, found.vpc_id, found.webhook_certificate)
    if plan.cache:
        objects.append(_cache_service(found.nlb))
    used = {SMOKE_NAMESPACE, *(each["metadata"].get("namespace") for each in objects)}
    namespaces = [manifest("v1", "Namespace", name) for name in sorted(used - _BUILT_IN)]
    return sorted([*namespaces, *objects], key=lambda each: each["kind"] not in FOUNDATIONS)


def _cache_service(nlb: str) -> Manifest:
    """A name alone, so that it has no endpoints for every node to follow."""
    spec = {"type": "ExternalName", "externalName": nlb}
    return manifest("v1", "Service", CACHE_SERVICE, SYSTEM_NAMESPACE, spec=spec)
