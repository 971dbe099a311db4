"""The configuration of a node's binaries, as far as it is the same on all of a pool's nodes."""

from dataclasses import asdict
from typing import Any

from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.pool import PoolPlan
from infra.plan.spec import BINARY_DIRECTORY, certificate_file, key_file, trust_file
from infra.protocol.node import CNI_DIRECTORY, CRI_PLUGIN, REGISTRIES_DIRECTORY, kubeconfig_file
from infra.protocol.repair import HELD_TAINT, State

PAUSE_IMAGE = "registry.k8s.io/pause:3.10"
HUGE_PAGES = 5128
"""Of 2 MiB, for libfabric's buffers. It is what AWS's EFA installer sets."""

_SYSCTLS = {
    "net.ipv4.ip_forward": 1,
    # A node of a large job talks to thousands of others. Linux's table overflows at 1,024.
    "net.ipv4.neigh.default.gc_thresh1": 80_000,
    "net.ipv4.neigh.default.gc_thresh2": 90_000,
    "net.ipv4.neigh.default.gc_thresh3": 100_000,
}

_UNTESTED = {"key": HELD_TAINT, "value": str(State.TESTING), "effect": "NoSchedule"}

ECR_PROVIDER = {
    "apiVersion": "kubelet.config.k8s.io/v1",
    "kind": "CredentialProviderConfig",
    "providers": [
        {
            "name": "ecr",
            "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
            "matchImages": [
                "*.dkr.ecr.*.amazonaws.com",
                "*.dkr.ecr.*.amazonaws.com.cn",
                "*.dkr.ecr-fips.*.amazonaws.com",
            ],
            "defaultCacheDuration": "6h",  # half of a password's life
        }
    ],
}


def sysctls(pool: PoolPlan) -> dict[str, int]:
    return _SYSCTLS | ({"vm.nr_hugepages": HUGE_PAGES} if pool.efa_cards else {})


def kubelet(plan: ClusterPlan, pool: PoolPlan) -> dict[str, Any]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": ports.KUBELET,
        "authentication": {
            "anonymous": {"enabled": False},
            "webhook": {"enabled": True},
            "x509": {"clientCAFile": trust_file("kubernetes")},
        },
        "authorization": {"mode": "Webhook"},
        "tlsCertFile": certificate_file("kubelet-serving"),
        "tlsPrivateKeyFile": key_file("kubelet-serving"),
        "enableProfilingHandler": False,
        "cgroupDriver": "systemd",
        "clusterDNS": [str(plan.dns_address)],
        "clusterDomain": "cluster.local",
        "maxPods": pool.max_pods,
        "registerWithTaints": [*map(asdict, pool.taints), *([_UNTESTED] if pool.is_tested else [])],
        # One image of many gigabytes must not hold up all others.
        "serializeImagePulls": False,
        "maxParallelImagePulls": 10,
    }


def kube_proxy() -> dict[str, Any]:
    return {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig_file("kube-proxy")},
        # With no clusterCIDR it rewrites no sender of a packet to a ClusterIP.
        "mode": "nftables",
    }


def containerd() -> dict[str, Any]:
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": True}}
    cri = {
        "sandbox_image": PAUSE_IMAGE,
        "enable_cdi": True,  # by which the device plugin hands out GPUs
        "max_concurrent_downloads": 10,
        "image_pull_progress_timeout": "15m",
        "containerd": {"default_runtime_name": "runc", "runtimes": {"runc": runc}},
        "cni": {"bin_dir": BINARY_DIRECTORY, "conf_dir": CNI_DIRECTORY},
        "registry": {"config_path": REGISTRIES_DIRECTORY},
    }
    return {"version": 2, "plugins": {CRI_PLUGIN: cri}}


def mirror(address: str) -> str:
    """containerd asks it for the images of every registry, and the registry itself if it fails."""
    return f'[host."{address}"]\ncapabilities = ["pull", "resolve"]\n'
