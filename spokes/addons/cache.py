"""What the watch cache may read, and the name that pods find it by."""

from infra.keys.joining import CACHE_GROUP, CACHE_SERVICE
from infra.plan.addons import SYSTEM_NAMESPACE
from infra.plan.cache import CachePlan
from spokes.addons.manifests import Manifest, binding, cluster_role, group, manifest, rule


def objects(cache: CachePlan | None) -> list[Manifest]:
    if cache is None:
        return []
    keys = binding(
        f"{CACHE_GROUP}:token-keys", "system:service-account-issuer-discovery", [group(CACHE_GROUP)]
    )
    return [keys, *(each for entry in cache.resources.items() for each in _reading(*entry))]


def _reading(resource: str, namespaces: tuple[str, ...] | None) -> list[Manifest]:
    """Its one watch covers one namespace, or all."""
    name, (plural, _, api_group) = f"{CACHE_GROUP}:{resource}", resource.partition(".")
    only = namespaces[0] if namespaces and len(namespaces) == 1 else None
    role = cluster_role(name, rule(api_group, [plural], ("list", "watch")))
    return [role, binding(name, name, [group(CACHE_GROUP)], only)]


def service(balancer: str) -> Manifest:
    """A name alone, so that it has no endpoints for every node to follow."""
    spec = {"type": "ExternalName", "externalName": balancer}
    return manifest("v1", "Service", CACHE_SERVICE, SYSTEM_NAMESPACE, spec=spec)
