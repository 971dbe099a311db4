"""Manifests on a loopback API server, through the sandbox's Kubernetes plugin."""

import json
from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from benchmarks.loadtest.cluster import Cluster
from benchmarks.loadtest.machine import Machine
from infra.keys.certificates import KeyPair
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from sandbox.plugins.kubernetes.cluster import Cluster as Objects
from sandbox.plugins.kubernetes.readiness import wait_until_ready


def url_of(api: Machine) -> str:
    return f"https://{api.host.address}:{ports.API_SERVER}"


def server_entry(cluster: Cluster, api: Machine) -> dict[str, str]:
    trust = cluster.keyring.bundle(KUBERNETES_CA)
    return {"server": url_of(api), "certificate-authority-data": _encoded(trust)}


def user_entry(leaf: KeyPair) -> dict[str, str]:
    return {
        "client-certificate-data": _encoded(leaf.certificate),
        "client-key-data": _encoded(leaf.key),
    }


def provider_settings(server: dict[str, str], user: dict[str, str]) -> dict[str, str]:
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    return {"kubeconfig": json.dumps(kubeconfig), "context": "test"}


def apply_manifests(objects: Objects, manifests: Iterable[Any]) -> None:
    """An API server takes about a second more to enforce a new policy."""
    for manifest in manifests:
        live = objects.apply(manifest, force=True)
        if live["kind"] == "CustomResourceDefinition":
            wait_until_ready(objects, live)


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()
