"""What a node runs. kube-proxy and node-exporter are units, so no Service spans every node."""

import json
from collections.abc import Callable
from dataclasses import asdict

from control_plane.specs import complete
from infra.keys.joining import KUBE_PROXY_USER
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.pool import PoolPlan
from infra.plan.roles import NODE
from infra.plan.spec import (
    AGENT_DIRECTORY,
    BINARY_DIRECTORY,
    CONFIG_DIRECTORY,
    Certificate,
    HostSpec,
    Unit,
)
from infra.protocol import node as settings
from infra.protocol.health import TEST_FILE
from infra.protocol.members import IN_PLACE_LABEL
from infra.release.binaries import binaries_of, tools_of
from infra.release.catalog import nftables_files
from infra.release.contents import Binaries
from infra.release.prepare import Objects
from spokes import node_configs

_PROVIDERS = f"{CONFIG_DIRECTORY}/credential-providers"
_ECR = f"#!/bin/sh\nPYTHONPATH={AGENT_DIRECTORY} exec /usr/bin/python3 -S -m agent.node.ecr\n"
_NFTABLES = settings.NFTABLES_DIRECTORY
_NFT = f'#!/bin/sh\nLD_LIBRARY_PATH={_NFTABLES} exec {_NFTABLES}/nft "$@"\n'


def spec_name(pool: PoolPlan) -> str:
    return f"pool-{pool.name}"


def node_specs(plan: ClusterPlan, account: str) -> tuple[dict[str, HostSpec], Objects]:
    """Each pool's spec, and what they need in the bucket."""
    specs, objects = {}, dict[str, Callable[[], bytes]]()
    for pool in plan.pools:
        name, architecture = spec_name(pool), pool.architecture
        wanted, mirror = binaries_of(plan, architecture), plan.download_mirror
        binaries = Binaries.of([*wanted.node, *tools_of(pool)], mirror)
        nftables = Binaries.of(nftables_files(architecture), mirror)
        bare = _spec(plan, pool, binaries, nftables)
        specs[name], needed = complete(bare, plan, account, NODE, name, pool)
        objects |= {**binaries.objects, **nftables.objects, **needed}
        listing = {
            "format": settings.FORMAT,
            "architecture": architecture,
            "programs": Binaries.of(wanted.kubelet).keys,
        }
        objects[settings.binaries_key(plan.kubernetes, architecture)] = json.dumps(listing).encode
    return specs, objects


def _spec(plan: ClusterPlan, pool: PoolPlan, binaries: Binaries, nftables: Binaries) -> HostSpec:
    def issued(name: str, profile: str) -> Certificate:
        server = profile == "serving"
        return Certificate(
            authority=KUBERNETES_CA,
            common_name=name,
            client=not server,
            server=server,
            profile=profile,
        )

    return HostSpec(
        role="node",
        programs=binaries.keys,
        secret_prefix=plan.names.secret_prefix,
        trust={"kubernetes": [KUBERNETES_CA]},
        certificates={
            "kubelet": issued("kubelet", "node"),
            "kubelet-serving": issued("kubelet", "serving"),
            "kube-proxy": issued(KUBE_PROXY_USER, "kube-proxy"),
        },
        files=_files(plan, pool, nftables),
        units=_units(pool),
    )


def _files(plan: ClusterPlan, pool: PoolPlan, nftables: Binaries) -> dict[str, str]:
    node = settings.NodeSettings(
        kubernetes=plan.kubernetes,
        architecture=pool.architecture,
        zone=pool.zone,
        prefixes=pool.prefixes,
        gpu=pool.gpu,
        instance_store=pool.instance_store,
        boot_script=pool.boot_script,
        mounts=dict(pool.mounts),
        preload=list(pool.preload),
        nftables=nftables.keys,
        configs={
            "containerd": node_configs.containerd(),
            "kubelet": node_configs.kubelet(plan, pool),
            "kube-proxy": node_configs.kube_proxy(),
        },
        kubelet=dict(pool.kubelet),
        cache_port=ports.CACHE if plan.cache else None,
        relay_port=ports.RELAY,
    )
    files = {
        settings.SETTINGS_FILE: json.dumps(asdict(node), indent=2) + "\n",
        settings.SYSCTL_FILE: "".join(
            f"{k} = {v}\n" for k, v in node_configs.sysctls(pool).items()
        ),
        f"{_PROVIDERS}.json": json.dumps(node_configs.ECR_PROVIDER, indent=2) + "\n",
        f"{_PROVIDERS}/ecr": _ECR,
        f"{BINARY_DIRECTORY}/nft": _NFT,
    }
    if test := pool.repair.test:
        files[TEST_FILE] = settings.with_interpreter(test)
    if plan.image_mirror:
        every_registry = f"{settings.REGISTRIES_DIRECTORY}/_default/hosts.toml"
        files[every_registry] = node_configs.mirror(plan.image_mirror)
    return files


def _units(pool: PoolPlan) -> dict[str, Unit]:
    labels = {**pool.labels, IN_PLACE_LABEL: "true"}
    return {
        "containerd": Unit(
            description="Container runtime",
            command=[f"{BINARY_DIRECTORY}/containerd"],
            flags={"config": settings.CONTAINERD_CONFIG},
            privileged=True,
        ),
        "kubelet": Unit(
            description="Kubernetes node agent",
            command=[f"{BINARY_DIRECTORY}/kubelet"],
            flags={
                "config": settings.KUBELET_CONFIG,
                "kubeconfig": settings.kubeconfig_file("kubelet"),
                "node-labels": ",".join(f"{key}={value}" for key, value in labels.items()),
                "image-credential-provider-config": f"{_PROVIDERS}.json",
                "image-credential-provider-bin-dir": _PROVIDERS,
            },
            address_flags=["node-ip"],
            after=["containerd"],
            tls_ports=[ports.KUBELET],
            privileged=True,
        ),
        "kube-proxy": Unit(
            description="Kubernetes Services",
            command=[f"{BINARY_DIRECTORY}/kube-proxy"],
            flags={"config": settings.KUBE_PROXY_CONFIG},
            # The file wins. Named here too, so that a renewal of its certificate restarts it.
            environment={"KUBECONFIG": settings.kubeconfig_file("kube-proxy")},
            privileged=True,
        ),
        "node-exporter": Unit(
            description="The host's metrics",
            command=[f"{BINARY_DIRECTORY}/node-exporter"],
            flags={
                "web.listen-address": f":{ports.NODE_EXPORTER}",
                # Each pod would bring series of its own, which never come back.
                "collector.netdev.device-exclude": "^(veth|lo$)",
                "collector.netclass.ignored-devices": "^veth",
                # Nor shared filesystems, which every node would report, and may hang on.
                "collector.filesystem.mount-points-exclude": (
                    "^/(boot|dev|mnt|proc|run|snap|sys|var/lib/(containerd|kubelet)|var/log/pods)"
                    "($|/)"
                ),
            },
        ),
    }
