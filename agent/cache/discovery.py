"""What a client is told that the cache serves."""

from collections.abc import Iterable
from typing import Any

from agent.cache.resource import Resource


def discovery(resources: Iterable[Resource]) -> dict[str, dict[str, Any]]:
    """The documents, by path."""
    lists: dict[str, dict[str, Any]] = {"/api/v1": _resource_list("v1")}
    groups: dict[str, dict[str, Any]] = {}
    for resource in resources:
        if resource.prefix not in lists:
            lists[resource.prefix] = _resource_list(resource.api_version)
            name, _, version = resource.api_version.partition("/")
            entry = {"groupVersion": resource.api_version, "version": version}
            group = {"name": name, "versions": [], "preferredVersion": entry}
            groups.setdefault(name, group)["versions"].append(entry)
        read_only = resource.described | {"verbs": ["get", "list", "watch"]}
        lists[resource.prefix]["resources"].append(read_only)
    return {
        "/api": {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []},
        "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(groups.values())},
        **{f"/apis/{n}": {"kind": "APIGroup", "apiVersion": "v1"} | g for n, g in groups.items()},
        **lists,
    }


def _resource_list(version: str) -> dict[str, Any]:
    return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": []}
