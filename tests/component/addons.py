"""Manifests on a loopback API server."""

from benchmarks.loadtest.cluster import apply_manifests, provider_settings, server_entry, user_entry
from kubespoke.operations.clients.credentials.kubeconfig import Access
from sandbox.plugins.kubernetes.cluster import Cluster


def access_to(cluster, machine, name="tester", groups=("system:masters",)):
    user = user_entry(cluster.certificate(name, *groups))
    return Access(context="test", entry="test", cluster=server_entry(cluster, machine), user=user)


def settings_for(cluster, machine, *identity):
    access = access_to(cluster, machine, *identity)
    return provider_settings(access.cluster, access.user)


def objects_of(cluster, machine):
    """Has `get`, `apply` and `delete`, which each take a manifest."""
    return Cluster(settings_for(cluster, machine))


def apply_all(cluster, machine, manifests):
    apply_manifests(objects_of(cluster, machine), manifests)
