"""Kubernetes objects as plain data."""

from collections.abc import Iterable, Mapping
from typing import Any

Manifest = dict[str, Any]

RBAC = "rbac.authorization.k8s.io"
READ = ("get", "list", "watch")

# A cluster's pools may all be empty, and `pulumi up` would then wait for pods in vain.
# This holds at once. `skipAwait` would also skip the wait for a deletion, and a replacement of the
# same name would then meet the object that is still going.
DO_NOT_WAIT = {"pulumi.com/waitFor": "jsonpath={.metadata.name}"}


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **body: Any,
) -> Manifest:
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    present = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": present, **body}


def rule(group: str, resources: Iterable[str], verbs: Iterable[str]) -> Manifest:
    return {"apiGroups": [group], "resources": list(resources), "verbs": list(verbs)}


def cluster_role(name: str, *rules: Manifest, labels: Mapping[str, str] | None = None) -> Manifest:
    return manifest(f"{RBAC}/v1", "ClusterRole", name, labels=labels, rules=list(rules))


def binding(
    name: str,
    role: str,
    subjects: Iterable[Manifest],
    namespace: str | None = None,
    *,
    kind: str = "ClusterRole",
) -> Manifest:
    """Grants a role in one namespace, or everywhere."""
    return manifest(
        f"{RBAC}/v1",
        "RoleBinding" if namespace else "ClusterRoleBinding",
        name,
        namespace,
        roleRef={"apiGroup": RBAC, "kind": kind, "name": role},
        subjects=list(subjects),
    )


def user(name: str) -> Manifest:
    return {"apiGroup": RBAC, "kind": "User", "name": name}


def group(name: str) -> Manifest:
    return {"apiGroup": RBAC, "kind": "Group", "name": name}


def service_account(namespace: str, name: str) -> Manifest:
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}
