"""The configuration of a node's services: the spec's, this host's, the image's and the pool's."""

import json
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

from agent.boot.host import Host
from agent.node import image
from agent.node.limits import Size
from infra.keys.joining import CACHE_NAME
from infra.plan.spec import certificate_file, key_file, trust_file
from infra.protocol.node import (
    CONTAINERD_CONFIG,
    KUBE_PROXY_CONFIG,
    KUBELET_CONFIG,
    RELAY_UNIT,
    NodeSettings,
    kubeconfig_file,
)


def config_files(host: Host, settings: NodeSettings) -> dict[str, str]:
    def layered(service: str, own: dict[str, Any]) -> dict[str, Any]:
        return reduce(_merged, (own, image.overrides(host, service)), settings.configs[service])

    kubelet = {
        "providerID": f"aws:///{settings.zone}/{host.instance_id}",
        "resolvConf": image.resolver_file(host),
        "kubeReserved": Size.of_this_machine().kube_reserved(),
    }
    proxy = {"hostnameOverride": host.instance_id, "bindAddress": host.address}
    containerd = layered("containerd", image.gpu_runtime(host))
    kubeconfigs = _kubeconfigs(host, settings)
    return {
        KUBELET_CONFIG: _json(_merged(layered("kubelet", kubelet), settings.kubelet)),
        KUBE_PROXY_CONFIG: _json(layered("kube-proxy", proxy)),
        CONTAINERD_CONFIG: as_toml(containerd),
        **{kubeconfig_file(name): _json(each) for name, each in kubeconfigs.items()},
    }


def _kubeconfigs(host: Host, settings: NodeSettings) -> dict[str, dict[str, Any]]:
    """The kubelet uses only `own`. Our daemons share its file, and use the cache too."""
    nlb = f"https://{host.references.balancer}"
    servers = {"own": {"server": nlb}}
    if not settings.cache_port:
        return {name: _kubeconfig(name, servers) for name in ("kubelet", "kube-proxy")}
    servers["cache"] = {"server": f"{nlb}:{settings.cache_port}", "tls-server-name": CACHE_NAME}
    relay = {
        "server": f"https://127.0.0.1:{settings.relay_port}",
        "tls-server-name": host.instance_id,
    }
    return {
        "kubelet": _kubeconfig("kubelet", servers),
        RELAY_UNIT: _kubeconfig("kube-proxy", servers),
        "kube-proxy": _kubeconfig("kube-proxy", {"own": relay}),
    }


def _kubeconfig(name: str, servers: Mapping[str, dict[str, str]]) -> dict[str, Any]:
    trust = {"certificate-authority": trust_file("kubernetes")}
    user = {"client-certificate": certificate_file(name), "client-key": key_file(name)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": key, "cluster": each | trust} for key, each in servers.items()],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": "own", "context": {"cluster": "own", "user": name}}],
        "current-context": "own",
    }


def _merged(base: dict[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    def both(key: str) -> bool:
        return isinstance(base.get(key), dict) and isinstance(over[key], dict)

    return base | {key: _merged(base[key], over[key]) if both(key) else over[key] for key in over}


def _json(document: Mapping[str, Any]) -> str:
    return json.dumps(document, indent=2) + "\n"


def as_toml(table: Mapping[str, Any]) -> str:
    return "".join(_toml(table))


def _toml(table: Mapping[str, Any], *path: str) -> Iterator[str]:
    """TOML reads JSON's strings, numbers, booleans and lists of those."""
    if path:
        yield f"[{'.'.join(map(json.dumps, path))}]\n"
    for key, value in sorted(table.items(), key=lambda item: isinstance(item[1], dict)):
        if isinstance(value, dict):
            yield from _toml(value, *path, key)
        else:
            yield f"{json.dumps(key)} = {json.dumps(value)}\n"
