"""The configuration files of an API host. They are JSON, which Kubernetes reads as YAML."""

import json
from typing import Any

from control_plane.api.gangs import admission_files, scheduler_settings
from control_plane.units import LOCAL_API
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import CONFIG_DIRECTORY, certificate_file, key_file, trust_file
from infra.protocol.kubeconfig import kubeconfig_for
from infra.release.support import minor_of

AUTHENTICATION = f"{CONFIG_DIRECTORY}/authentication.json"
AUTHORIZATION = f"{CONFIG_DIRECTORY}/authorization.json"
AUDIT_POLICY = f"{CONFIG_DIRECTORY}/audit-policy.json"
SCHEDULER = f"{CONFIG_DIRECTORY}/scheduler.json"

ACCESS_SECONDS = 10
"""How often an issuer reads `access`, and how long its API server keeps an answer."""

_HEALTH_PATHS = ("/healthz", "/livez", "/readyz")


def kubeconfig_file(component: str) -> str:
    return f"{CONFIG_DIRECTORY}/{component}.kubeconfig"


def files(plan: ClusterPlan) -> dict[str, str]:
    documents = {
        AUTHENTICATION: _authentication(plan),
        AUTHORIZATION: _authorization(),
        AUDIT_POLICY: _audit_policy(),
        SCHEDULER: _scheduler(plan),
        kubeconfig_file("controller-manager"): _component("controller-manager"),
        kubeconfig_file("scheduler"): _component("scheduler"),
        kubeconfig_file("access"): kubeconfig_for(
            "access", {"server": f"http://127.0.0.1:{ports.ACCESS_WEBHOOK}/"}, {}
        ),
        **admission_files(plan),
    }
    return {path: json.dumps(document, indent=2) + "\n" for path, document in documents.items()}


def _authentication(plan: ClusterPlan) -> dict[str, Any]:
    minor = minor_of(plan.kubernetes)
    return {
        "apiVersion": f"apiserver.config.k8s.io/{'v1' if minor >= 34 else 'v1beta1'}",
        "kind": "AuthenticationConfiguration",
        "anonymous": {"enabled": True, "conditions": [{"path": path} for path in _HEALTH_PATHS]},
    }


def _authorization() -> dict[str, Any]:
    """First the issuer denies people the groups that `access` has taken from them."""
    webhook = {
        "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": kubeconfig_file("access")},
        "subjectAccessReviewVersion": "v1",
        "matchConditionSubjectAccessReviewVersion": "v1",
        "matchConditions": [{"expression": "request.uid.startsWith('arn:')"}],
        "authorizedTTL": f"{ACCESS_SECONDS}s",
        "unauthorizedTTL": f"{ACCESS_SECONDS}s",
        "timeout": "3s",
        # A failed issuer must not lock out all who hold a certificate.
        "failurePolicy": "NoOpinion",
    }
    return {
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AuthorizationConfiguration",
        "authorizers": [
            {"type": "Webhook", "name": "access", "webhook": webhook},
            {"type": "Node", "name": "node"},
            {"type": "RBAC", "name": "rbac"},
        ],
    }


def _audit_policy() -> dict[str, Any]:
    """Who did what, never the content: bodies would put Secrets and tokens in the log."""
    leases = {"group": "coordination.k8s.io", "resources": ["leases"]}
    events = [{"group": group, "resources": ["events"]} for group in ("", "events.k8s.io")]
    node_status = {"group": "", "resources": ["nodes/status"]}
    return {
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "nonResourceURLs": [f"{path}*" for path in _HEALTH_PATHS]},
            # Heartbeats and events would be most of the log on a large cluster.
            {"level": "None", "verbs": ["get", "update"], "resources": [leases]},
            {"level": "None", "verbs": ["create", "update", "patch"], "resources": events},
            {"level": "None", "userGroups": ["system:nodes"], "resources": [node_status]},
            {"level": "Metadata"},
        ],
    }


def _scheduler(plan: ClusterPlan) -> dict[str, Any]:
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "enableProfiling": False,
        "clientConnection": {
            "kubeconfig": kubeconfig_file("scheduler"),
            "qps": plan.api.scheduler_qps,
            "burst": 2 * plan.api.scheduler_qps,
        },
        **(scheduler_settings(plan) if plan.gang_scheduling else {}),
    }


def _component(component: str) -> dict[str, Any]:
    cluster = {"server": LOCAL_API, "certificate-authority": trust_file("kubernetes")}
    user = {"client-certificate": certificate_file(component), "client-key": key_file(component)}
    return kubeconfig_for(component, cluster, user)
