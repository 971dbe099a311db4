"""What is wrong with the two etcd clusters."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from infra.plan.cluster import EtcdPlan
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.finding import Finding
from kubespoke.operations.status.snapshot import Snapshot

if TYPE_CHECKING:
    from kubespoke.operations.etcd.state import EtcdCluster, Member


def findings(seen: Snapshot) -> Iterator[Finding]:
    if seen.restoring:
        message = "a restore is under way or was interrupted, so no API server starts"
        fix = f"if nobody is at it, run `kubespoke etcd restore {seen.plan.name}` again"
        yield Finding("problem", "etcd", "restoring", message, fix)
    for planned in (seen.plan.etcd, seen.plan.events_etcd):
        if isinstance(etcd := seen.stores[planned.name], Unknown):
            yield Finding("problem", "etcd", "unknown", f"{planned.name} is unknown: {etcd.why}")
        else:
            yield from _store(seen, planned, etcd)


def problem_of(member: Member) -> str | None:
    return "its host does not answer" if member.host and not member.reached else member.problem


def _store(seen: Snapshot, planned: EtcdPlan, etcd: EtcdCluster) -> Iterator[Finding]:
    cluster = seen.plan.name
    if not etcd.has_quorum:
        last_resort = "restore {} --latest" if etcd.name == "etcd" else "reset-events {}"
        command = f"kubespoke etcd {last_resort.format(cluster)}"
        fix = f"bring its members back; only if their data is lost, `{command}`"
        message = f"no member of {etcd.name} shows a quorum"
        yield Finding("problem", "etcd", "no-quorum", message, fix)
    for member in etcd.members:
        if member.standing == "outside" and member.reached:
            message = f"{member.name} has not been joined to its etcd cluster"
            yield Finding(
                "notice", "etcd", "behind-spec", message, f"kubespoke etcd roll {cluster}"
            )
        elif not member.healthy:
            message = f"{member.name} is down: {problem_of(member)}"
            yield Finding("problem", "etcd", "member-down", message, _cure(cluster, etcd, member))

    defrag = f"kubespoke etcd defrag {cluster}{'' if etcd.name == 'etcd' else ' --events'}"
    for alarm in etcd.alarms:
        message = f"{etcd.name} has the alarm {alarm}, and takes no writes"
        yield Finding(
            "problem", "etcd", "etcd-alarm", message, defrag if alarm == "NOSPACE" else None
        )
    percent = 100 * etcd.size_bytes / planned.quota_bytes
    if percent > seen.plan.monitor.thresholds.quota_percent and not etcd.alarms:
        message = f"{etcd.name} fills {percent:.0f}% of its quota"
        yield Finding("notice", "etcd", "quota-filling", message, defrag)


def _cure(cluster: str, etcd: EtcdCluster, member: Member) -> str | None:
    if member.host is None:
        return f"pulumi up --refresh -s {cluster}"
    if etcd.has_quorum:
        return f"if it does not come back, `kubespoke etcd replace {cluster} {member.name}`"
    return f"kubespoke logs {member.host.name}" if member.reached else None
