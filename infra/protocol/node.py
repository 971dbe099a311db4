"""What a node's spec tells the agent beyond files and units, and where a node keeps things."""

from dataclasses import dataclass
from typing import Any

from infra.plan.spec import CONFIG_DIRECTORY

FORMAT = 2
"""Of a list of binaries. Format 1 names no architecture, and is for amd64."""

SETTINGS_FILE = f"{CONFIG_DIRECTORY}/node.json"
OVERRIDES_DIRECTORY = f"{CONFIG_DIRECTORY}/overrides"
KUBELET_CONFIG = f"{CONFIG_DIRECTORY}/kubelet.json"
KUBE_PROXY_CONFIG = f"{CONFIG_DIRECTORY}/kube-proxy.json"
CONTAINERD_CONFIG = f"{CONFIG_DIRECTORY}/containerd.toml"
CNI_DIRECTORY = f"{CONFIG_DIRECTORY}/cni"
SYSCTL_FILE = "/etc/sysctl.d/90-kubespoke.conf"
REGISTRIES_DIRECTORY = "/etc/containerd/certs.d"
NFTABLES_DIRECTORY = "/opt/kubespoke/nftables"

CRI_PLUGIN = "io.containerd.grpc.v1.cri"
REGISTRATION_UNIT = "kubespoke-registration"
HEALTH_UNIT = "kubespoke-health"
MEMBERS_UNIT = "kubespoke-members"
RELAY_UNIT = "kubespoke-relay"

REFRESH_TOKENS = "refresh-tokens"


def kubeconfig_file(certificate: str) -> str:
    return f"{CONFIG_DIRECTORY}/{certificate}.kubeconfig"


def with_interpreter(script: str) -> str:
    return script if script.startswith("#!") else f"#!/bin/bash -e\n{script}"


def binaries_key(kubernetes: str, architecture: str) -> str:
    """Where the bucket lists the kubelet and kube-proxy of a version that the cluster has run."""
    return f"release/node-{kubernetes}-{architecture}.json"


def format_1_key(kubernetes: str) -> str:
    return f"release/node-{kubernetes}.json"


@dataclass(frozen=True, kw_only=True)
class NodeSettings:
    kubernetes: str
    architecture: str
    zone: str
    prefixes: int
    gpu: bool
    instance_store: bool
    boot_script: str | None
    mounts: dict[str, str]
    preload: list[str]
    nftables: dict[str, str]
    """The binary and its libraries: name to S3 key."""
    configs: dict[str, dict[str, Any]]
    """Of `containerd`, `kubelet` and `kube-proxy`, without what only the host can know."""
    kubelet: dict[str, Any]
    """The fleet file's settings, which win over all others."""
    cache_port: int | None
    """On the NLB, if the cluster has a watch cache."""
    relay_port: int
    """On loopback. With a cache, kube-proxy's server is there."""
