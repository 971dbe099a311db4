"""The cluster under test, and the settings that it is compared with."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from benchmarks.loadtest.account import REGION
from control_plane.api.configs import SCHEDULER
from infra.fleet import load_fleet
from infra.plan.cluster import ClusterPlan, plan_cluster
from infra.plan.spec import HostSpec

POOL = "gpu"

_OVERRIDES = "etcd-servers-overrides"
# By the start of their names, the flags that bear on load and that kubeadm does not set.
_NOT_KUBEADM = (
    "audit-",
    "encryption-provider-config",
    "endpoint-updates-batch-period",
    "endpointslice-updates-batch-period",
    _OVERRIDES,
    "goaway-chance",
    "kube-api-",
    "max-mutating-requests-inflight",
    "max-requests-inflight",
    "quota-backend-bytes",
)


def plan_for(nodes: int, **keys: object) -> ClusterPlan:
    return plan_cluster(load_fleet(fleet_for(nodes, **keys)), "alpha")


def fleet_for(nodes: int, **keys: object) -> dict[str, Any]:
    """One cluster with this `max_nodes`, on one host of each kind."""
    zone = f"{REGION}a"
    pool = {"instance_type": "p5.48xlarge", "zone": zone, "cidr": "10.64.16.0/22", "max": 1}
    cluster = {
        "cidr": "10.64.0.0/16",
        "max_nodes": nodes,
        "kubernetes": "1.34.3",
        "image": "ami-0123456789abcdef0",
        "binaries": "packaged",
        "gang_scheduling": False,
        # No image runs on a simulated node.
        "addons": dict.fromkeys(("metrics_server", "ebs_csi", "dcgm_exporter"), False),
        "network_policy": False,
        "control_plane": {"api_servers": 1, "etcd_members": 1, "events_etcd_members": 1},
        "pools": {POOL: pool},
    }
    return {
        "name": "bench",
        "region": REGION,
        "zones": [f"{REGION}{letter}" for letter in "abc"],
        "hub": {"cidr": "10.0.0.0/20", "vpn_cidr": "10.2.0.0/22"},
        "spokes_cidr": "10.64.0.0/10",
        "clusters": {"alpha": cluster | keys},
    }


def as_kubeadm(spec: HostSpec) -> HostSpec:
    """Kubernetes' and etcd's own limits and rates, one etcd cluster, and no audit log."""
    files = dict(spec.files)
    if SCHEDULER in files:
        config = json.loads(files[SCHEDULER])
        config["clientConnection"] = {"kubeconfig": config["clientConnection"]["kubeconfig"]}
        files[SCHEDULER] = json.dumps(config)
    return replace(_without(spec, _NOT_KUBEADM), files=files)


def with_one_etcd(spec: HostSpec) -> HostSpec:
    return _without(spec, (_OVERRIDES,))


def without_goaway(spec: HostSpec) -> HostSpec:
    """client-go's watches run on after a GOAWAY, and those of the h2 library cannot."""
    return _without(spec, ("goaway-chance",))


def has_events_etcd(specs: Mapping[str, HostSpec]) -> bool:
    return _OVERRIDES in specs["api"].units["kube-apiserver"].flags


def _without(spec: HostSpec, starts: tuple[str, ...]) -> HostSpec:
    units = {
        name: replace(unit, flags={k: v for k, v in unit.flags.items() if not k.startswith(starts)})
        for name, unit in spec.units.items()
    }
    return replace(spec, units=units)
