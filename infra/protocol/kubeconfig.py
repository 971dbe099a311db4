"""The kubeconfig of a program that talks to one server as one user."""

from collections.abc import Mapping
from typing import Any


def kubeconfig_for(
    name: str, cluster: Mapping[str, Any], user: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
