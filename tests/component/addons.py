"""Manifests on a loopback API server."""

import base64
import json
from datetime import timedelta

from infra.keys.certificates import issue
from kubespoke.operations.kubeconfig import Access
from sandbox.plugins.kubernetes.cluster import Cluster
from sandbox.plugins.kubernetes.readiness import wait_until_ready


def access_to(cluster, machine, name="tester", groups=("system:masters",)):
    def encoded(text):
        return base64.b64encode(text.encode()).decode()

    authority = cluster.keyring.authority("kubernetes-ca")
    leaf = issue(authority, name, groups=groups, lifetime=timedelta(hours=1), client=True)
    return Access(
        context="test",
        entry="test",
        cluster={
            "server": f"https://{machine.host.address}:6443",
            "certificate-authority-data": encoded(cluster.keyring.bundle("kubernetes-ca")),
        },
        user={
            "client-certificate-data": encoded(leaf.certificate),
            "client-key-data": encoded(leaf.key),
        },
    )


def settings_for(cluster, machine, *identity):
    """Those of a Pulumi provider."""
    access = access_to(cluster, machine, *identity)
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": access.cluster}],
        "users": [{"name": "test", "user": access.user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    }
    return {"kubeconfig": json.dumps(kubeconfig), "context": "test"}


def objects_of(cluster, machine):
    """Has `get`, `apply` and `delete`, which each take a manifest."""
    return Cluster(settings_for(cluster, machine))


def apply_all(cluster, machine, manifests):
    """An API server takes about a second more to enforce a new policy."""
    objects = objects_of(cluster, machine)
    for manifest in manifests:
        live = objects.apply(manifest, force=True)
        if live["kind"] == "CustomResourceDefinition":
            wait_until_ready(objects, live)
