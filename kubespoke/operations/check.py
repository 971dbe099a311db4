"""What a fleet file comes to, as plain data. Its keys are the JSON of `kubespoke check`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from infra.fleet import Cluster, Fleet
from infra.fleet.model import Hub
from infra.fleet.pools import Pool
from infra.plan import sizing
from infra.plan.addresses import pool_capacity
from infra.plan.cluster import ClusterPlan, plan_cluster
from infra.plan.hub import plan_hub
from infra.plan.pool import PoolPlan
from infra.release.support import version_caution

PLACEHOLDER_IMAGE = "ami-00000000000000000"


def summarize(fleet: Fleet) -> dict[str, Any]:
    plans = [plan_cluster(fleet, name) for name in fleet.clusters]
    return {
        "name": fleet.name,
        "region": fleet.region,
        "zones": sorted(fleet.zones),
        "hub": {
            "cidr": fleet.hub.cidr,
            "vpn": fleet.hub.vpn,
            "vpn_cidr": fleet.hub.vpn_cidr,
            "saml_provider": fleet.hub.saml_provider,
            "office_cidrs": sorted(fleet.hub.office_cidrs),
            "zones": [asdict(zone) for zone in plan_hub(fleet).zones],
        },
        "spokes_cidr": fleet.spokes_cidr,
        "clusters": {plan.name: _cluster(fleet.clusters[plan.name], plan) for plan in plans},
        "notes": [*_hub_cautions(fleet.hub), *_cautions(fleet.hub, plans)],
    }


def _cluster(cluster: Cluster, plan: ClusterPlan) -> dict[str, Any]:
    members = (*plan.etcd.members, *plan.events_etcd.members)
    return {
        "cidr": plan.cidr,
        "service_cidr": plan.service_cidr,
        "max_nodes": plan.max_nodes,
        "wave": cluster.wave,
        "kubernetes": plan.kubernetes,
        "image": plan.image,
        "binaries": plan.binaries,
        "etcd_version": plan.etcd_version,
        "timers": plan.timers,
        "gang_scheduling": cluster.gang_scheduling,
        "vpn_groups": plan.vpn_groups,
        "access": plan.access,
        "api_servers": plan.api.servers,
        "api_server_type": plan.api.instance_type,
        "api_server_memory_gib": sizing.memory_gib(plan.api.instance_type),
        "api_heap_gb": plan.api.heap_gb,
        "api_memory_limit_mib": plan.api.memory_limit_mib,
        "api_server_flags": plan.api.extra_flags,
        "max_requests_inflight": plan.api.max_requests_inflight,
        "max_mutating_requests_inflight": plan.api.max_mutating_requests_inflight,
        "controller_qps": plan.api.controller_qps,
        "scheduler_qps": plan.api.scheduler_qps,
        "etcd_members": len(plan.etcd.members),
        "events_etcd_members": len(plan.events_etcd.members),
        "etcd_type": plan.etcd.instance_type,
        "members": [vars(member) for member in members],
        "vpc_blocks": plan.vpc_blocks,
        "zones": [vars(zone) for zone in plan.zones],
        "nat_zones": plan.nat_zones,
        "pools": {pool.name: _pool(cluster.pools[pool.name], pool) for pool in plan.pools},
    }


def _pool(written: Pool, pool: PoolPlan) -> dict[str, Any]:
    return dict(written) | {
        "image": pool.image,
        "capacity": pool_capacity(pool.cidr.prefixlen, pool.prefixes),
        "architecture": pool.architecture,
        "efa_interfaces": len(pool.efa_cards),
        "root_disk_throughput": pool.root_disk_throughput,
        "facts": pool.facts and asdict(pool.facts),
    }


def _hub_cautions(hub: Hub) -> Iterator[str]:
    if not hub.vpn and not hub.office_cidrs:
        yield "The VPN is off and hub.office_cidrs is empty, so people have no way in."


def _cautions(hub: Hub, plans: list[ClusterPlan]) -> Iterator[str]:
    """What is allowed but worth a warning, each said once with the clusters it concerns."""
    concerned: dict[str, list[str]] = {}
    for plan in plans:
        for caution in _cautions_for(hub, plan):
            concerned.setdefault(caution, []).append(plan.name)
    for plan in plans:
        if outdated := version_caution(plan.kubernetes, datetime.now(UTC).date()):
            concerned.setdefault(outdated, []).append(plan.name)
    for caution, names in concerned.items():
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        yield f"{', '.join(names[:5])}{more}: {caution}"


def _cautions_for(hub: Hub, plan: ClusterPlan) -> Iterator[str]:
    if hub.vpn and hub.saml_provider and not plan.vpn_groups:
        yield "the VPN lets no one through; list the SAML groups that may pass in `vpn_groups`."
    if plan.image == PLACEHOLDER_IMAGE:
        yield "the image is a placeholder; set a Debian 13 AMI id before you deploy."
    if 2 * max(Counter(m.zone for m in plan.etcd.members).values()) > len(plan.etcd.members):
        yield "losing one zone can stop etcd; three members in three zones would survive it."
    elif len(plan.nat_zones) == 1:
        yield f"losing {plan.nat_zones[0]} ends sign-in, healing and joins; remove `nat: single`."
    steady = {pool.zone for pool in plan.pools if pool.min and not pool.gpu}
    if len(steady) == 1 and (others := {pool.zone for pool in plan.pools} - steady):
        yield f"CoreDNS runs only in {min(steady)}; give {min(others)} a CPU pool with a `min`."
    for pool in plan.pools:
        if pool.gpu and pool.image == plan.image:
            yield f"pool {pool.name} has GPUs, but no `image` of its own with NVIDIA's drivers."
        if not pool.facts:
            yield (
                f"kubespoke has no facts on {pool.instance_type}, and takes it for "
                f"{pool.architecture} with {len(pool.efa_cards)} EFA cards; `preflight` settles it."
            )
    advised = sizing.size_for(plan.max_nodes).api_server_type
    if sizing.memory_gib(plan.api.instance_type) < sizing.memory_gib(advised):
        yield f"{plan.api.instance_type} leaves the heap less headroom than {advised} would."
    if plan.max_nodes > sizing.REPORTED_NODES:
        yield f"sizes beyond {sizing.REPORTED_NODES:,} nodes are extrapolated."
