"""The cluster's DNS."""

import math
from typing import Any

from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import (
    DO_NOT_WAIT,
    Manifest,
    binding,
    cluster_role,
    manifest,
    rule,
    service_account,
)
from spokes.addons import placement
from spokes.addons.shipped import ONE_AT_A_TIME

IMAGE = "registry.k8s.io/coredns/coredns:v1.12.1"
NODES_A_REPLICA = 250

_NAME = "coredns"
_LABELS = {"k8s-app": "kube-dns"}  # the label that other tools look for
_PORTS = {"dns": "UDP", "dns-tcp": "TCP"}
_COREFILE = """\
.:53 {
    errors
    health {
        lameduck 5s
    }
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }
    prometheus :9153
    forward . /etc/resolv.conf
    cache 30
    loop
    reload
    loadbalance
}
"""


def objects(plan: ClusterPlan) -> list[Manifest]:
    def own(api_version: str, kind: str, **body: Any) -> Manifest:
        return manifest(api_version, kind, _NAME, SYSTEM_NAMESPACE, **body)

    selector = {"matchLabels": _LABELS}
    deployment = {
        "replicas": max(2, math.ceil(plan.max_nodes / NODES_A_REPLICA)),
        "selector": selector,
        "strategy": ONE_AT_A_TIME,
        "template": {"metadata": {"labels": _LABELS}, "spec": _pod(plan)},
    }
    return [
        own("v1", "ServiceAccount"),
        # No Endpoints: it could not fall back on them unnoticed.
        cluster_role(
            "kubespoke:coredns",
            rule("", ["namespaces", "services"], ["list", "watch"]),
            rule("discovery.k8s.io", ["endpointslices"], ["list", "watch"]),
        ),
        binding(
            "kubespoke:coredns", "kubespoke:coredns", [service_account(SYSTEM_NAMESPACE, _NAME)]
        ),
        own("v1", "ConfigMap", data={"Corefile": _COREFILE}),
        own("apps/v1", "Deployment", annotations=DO_NOT_WAIT, spec=deployment),
        own("policy/v1", "PodDisruptionBudget", spec={"maxUnavailable": 1, "selector": selector}),
        _service(plan),
    ]


def _service(plan: ClusterPlan) -> Manifest:
    ports = [
        {"name": name, "protocol": protocol, "port": 53, "targetPort": name}
        for name, protocol in _PORTS.items()
    ]
    spec = {"clusterIP": str(plan.dns_address), "selector": _LABELS, "ports": ports}
    return manifest(
        "v1",
        "Service",
        "kube-dns",
        SYSTEM_NAMESPACE,
        labels=_LABELS,
        annotations=DO_NOT_WAIT,
        spec=spec,
    )


def _pod(plan: ClusterPlan) -> Manifest:
    # Each replica holds every Service and endpoint.
    memory = f"{170 + plan.max_nodes // 25}Mi"
    container = {
        "name": _NAME,
        "image": IMAGE,
        "args": ["-conf", "/etc/coredns/Corefile"],
        "ports": [{"name": k, "protocol": v, "containerPort": 53} for k, v in _PORTS.items()],
        "resources": {"requests": {"cpu": "100m", "memory": memory}, "limits": {"memory": memory}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns", "readOnly": True}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 2},
        "livenessProbe": {
            "httpGet": {"path": "/health", "port": 8080},
            "initialDelaySeconds": 60,
            "timeoutSeconds": 5,
        },
        "securityContext": {
            "runAsUser": 65532,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            # Upstream's binary carries this capability, and does not start without it.
            "capabilities": {"drop": ["ALL"], "add": ["NET_BIND_SERVICE"]},
        },
    }
    return {
        "serviceAccountName": _NAME,
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        "securityContext": {
            "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "53"}]
        },
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": _NAME}}],
        **placement.spread_out(plan, _LABELS),
    }
