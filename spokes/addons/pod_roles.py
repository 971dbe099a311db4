"""Service accounts with AWS roles, and what a pod needs to use one.

Every AWS SDK trades a token in a file for a role's keys by itself, so no webhook stands in the way
of starting pods.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, manifest
from infra.release.oidc import AUDIENCE

if TYPE_CHECKING:
    from infra.aws.account import Account

VOLUME = "aws-token"
TOKEN_DIRECTORY = "/var/run/secrets/aws"
# The kubelet renews it with a fifth of this left, which is how long the API may then be down.
TOKEN_SECONDS = 24 * 3600


def with_deployed_roles(plan: ClusterPlan, account: "Account") -> ClusterPlan:
    """A role keeps the path that it was made with, and STS wants that in its ARN."""
    roles = (
        replace(role, existing=role.existing or account.role_arn(role.name))
        for role in plan.pod_roles
    )
    return replace(plan, pod_roles=tuple(roles))


def objects(plan: ClusterPlan, account_id: str, partition: str) -> list[Manifest]:
    found = []
    for role in plan.pod_roles:
        name, namespace = role.service_account, role.namespace
        settings = {
            "AWS_ROLE_ARN": role.arn(account_id, partition),
            "AWS_WEB_IDENTITY_TOKEN_FILE": f"{TOKEN_DIRECTORY}/token",
            "AWS_REGION": plan.region,
            "AWS_DEFAULT_REGION": plan.region,  # the one that boto3 reads
            "AWS_STS_REGIONAL_ENDPOINTS": "regional",
        }
        found.append(manifest("v1", "ConfigMap", _settings_of(name), namespace, data=settings))
        if name != "default":  # which Kubernetes makes
            found.append(manifest("v1", "ServiceAccount", name, namespace))
    return found


def with_pod_role(pod: Mapping[str, Any]) -> dict[str, Any]:
    """A pod's spec, with the role of its service account. It starts as before if that has none."""
    if any(volume["name"] == VOLUME for volume in pod.get("volumes", ())):
        return dict(pod)
    token = {"audience": AUDIENCE, "expirationSeconds": TOKEN_SECONDS, "path": "token"}
    volume = {"name": VOLUME, "projected": {"sources": [{"serviceAccountToken": token}]}}
    mount = {"name": VOLUME, "mountPath": TOKEN_DIRECTORY, "readOnly": True}
    settings = {"name": _settings_of(pod.get("serviceAccountName") or "default"), "optional": True}

    def equipped(container: Mapping[str, Any]) -> dict[str, Any]:
        return {
            **container,
            # First, so that the container's own settings win.
            "envFrom": [{"configMapRef": dict(settings)}, *container.get("envFrom", ())],
            "volumeMounts": [*container.get("volumeMounts", ()), dict(mount)],
        }

    kinds = [kind for kind in ("initContainers", "containers") if kind in pod]
    containers = {kind: list(map(equipped, pod[kind])) for kind in kinds}
    return {**pod, **containers, "volumes": [*pod.get("volumes", ()), volume]}


def _settings_of(service_account: str) -> str:
    return f"aws-role-{service_account}"
