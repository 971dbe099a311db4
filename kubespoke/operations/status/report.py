"""A cluster's health as plain data: what `--json` prints. What is unknown is null."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from infra.plan.cluster import EtcdPlan
from infra.plan.roles import API
from infra.protocol.capacity_blocks import Block
from infra.protocol.pools import PoolGroup
from infra.protocol.repair import State
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.etcd_rules import problem_of
from kubespoke.operations.status.judgement import Health
from kubespoke.operations.status.node_rules import outdated_nodes, why_not_joined
from kubespoke.operations.status.snapshot import HostGroup, Snapshot


def report(health: Health) -> dict[str, Any]:
    seen = health.snapshot
    refresh = seen.api.refresh
    signals = None if isinstance(seen.signals, Unknown) else seen.signals
    return {
        "healthy": health.healthy,
        "settled": health.settled,
        "time": seen.time.isoformat(timespec="seconds"),
        "findings": list(map(asdict, health.findings)),
        "servers": _servers(seen, seen.api),
        "refresh": None if isinstance(refresh, Unknown | None) else asdict(refresh),
        **{role: _servers(seen, group) for role, group in seen.groups.items() if role != API.name},
        "stores": {s.name: _store(seen, s) for s in (seen.plan.etcd, seen.plan.events_etcd)},
        "rates": signals and signals.rates and asdict(signals.rates),
        "alerts": signals and [asdict(a) | {"since": a.since.isoformat()} for a in signals.alerts],
        "throttled": {
            "seconds": seen.plan.monitor.windows.rate,
            "priority_levels": signals and list(map(asdict, signals.rejections)),
            "clients": list(map(asdict, seen.throttled)),
        },
        "pools": {
            name: _pool(seen, group) if isinstance(group, PoolGroup) else None
            for name, group in seen.pools.groups.items()
        },
    }


def _servers(seen: Snapshot, group: HostGroup) -> list[dict[str, Any]] | None:
    return None if isinstance(group.group, Unknown) else list(_each_server(seen, group))


def _each_server(seen: Snapshot, group: HostGroup) -> Iterator[dict[str, Any]]:
    addresses = {} if isinstance(seen.hosts, Unknown) else {h.id: h.address for h in seen.hosts}
    rates = {} if isinstance(seen.signals, Unknown) else seen.signals.by_server
    for server in sorted(group.servers, key=lambda server: server.id):
        host = group.hosts.get(server.id)
        yield {
            "id": server.id,
            "address": addresses.get(server.id),
            "ready": server.ready,
            "lifecycle": server.lifecycle,
            "target": server.target,
            "behind": not server.current
            or _is_behind(seen, server.id, bool(host and isinstance(host.failures, tuple))),
            "healer": host and host.healer and asdict(host.healer),
            "rates": asdict(rates[server.id]) if server.id in rates else None,
        }


def _store(seen: Snapshot, planned: EtcdPlan) -> dict[str, Any] | None:
    if isinstance(etcd := seen.stores[planned.name], Unknown):
        return None
    members = [
        {
            "name": member.name,
            "id": member.host and member.host.id,
            "healthy": member.healthy,
            "problem": problem_of(member),
            "standing": member.standing,
            "version": member.status and member.status.version,
            "size_bytes": member.status and member.status.size_bytes,
            "used_bytes": member.status and member.status.used_bytes,
            "behind": member.host and _is_behind(seen, member.host.id, member.reached),
        }
        for member in etcd.members
    ]
    return {
        "quorum": etcd.has_quorum,
        "leader": etcd.leader,
        "size_bytes": etcd.size_bytes or None,
        "quota_bytes": planned.quota_bytes,
        "alarms": etcd.alarms,
        "members": members,
    }


def _is_behind(seen: Snapshot, host: str, answered: bool) -> bool | None:
    return host in seen.behind if answered and not isinstance(seen.behind, Unknown) else None


def _block(block: Block) -> dict[str, Any]:
    times = {"start": block.start, "end": block.end, "reclaim": block.reclaim}
    return asdict(block) | {
        key: datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds") if time else None
        for key, time in times.items()
    }


def _pool(seen: Snapshot, group: PoolGroup) -> dict[str, Any]:
    counts: dict[str, Any] = {
        "min": group.least,
        "max": group.most,
        "desired": group.desired,
        "instances": len(group.instances),
        "outdated": outdated_nodes(seen, group),
        "capacity_block": group.block and _block(group.block),
    }
    if isinstance(nodes := seen.pools.nodes, Unknown):
        return counts | dict.fromkeys(
            ("ready", "not_ready", "faulty", "spares", "cordoned", "not_joined")
        )
    joined = [nodes[each.id] for each in group.instances if each.id in nodes]
    return counts | {
        "ready": sum(node.ready for node in joined),
        "not_ready": [node.name for node in joined if not node.ready],
        "faulty": [node.name for node in joined if node.fault],
        "spares": [node.name for node in joined if node.state == State.SPARE],
        "cordoned": [node.name for node in joined if node.cordoned],
        "not_joined": [
            {
                "id": each.id,
                "launched": each.launched and each.launched.isoformat(),
                "reason": why_not_joined(each)[1],
            }
            for each in seen.pools.unjoined
            if each.pool == group.pool
        ],
    }
