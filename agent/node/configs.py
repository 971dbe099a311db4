"""The configuration of a node's services: the spec's, this host's, the image's and the pool's."""

import json
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any

from agent.boot.host import Host
from agent.node import image
from agent.node.limits import Size
from infra.plan.spec import certificate_file, key_file, trust_file
from infra.protocol.node import (
    CONTAINERD_CONFIG,
    KUBE_PROXY_CONFIG,
    KUBELET_CONFIG,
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
    return {
        KUBELET_CONFIG: _json(_merged(layered("kubelet", kubelet), settings.kubelet)),
        KUBE_PROXY_CONFIG: _json(layered("kube-proxy", proxy)),
        CONTAINERD_CONFIG: as_toml(containerd),
        kubeconfig_file("kubelet"): _json(_kubeconfig(host, "kubelet")),
        kubeconfig_file("kube-proxy"): _json(_kubeconfig(host, "kube-proxy")),
    }


def _kubeconfig(host: Host, name: str) -> dict[str, Any]:
    server = f"https://{host.references.balancer}"
    cluster = {"server": server, "certificate-authority": trust_file("kubernetes")}
    user = {"client-certificate": certificate_file(name), "client-key": key_file(name)}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "own", "cluster": cluster}],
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
