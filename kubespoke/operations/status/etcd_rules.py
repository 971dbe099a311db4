"""What is wrong with the two stores."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from infra.plan.cluster import StorePlan
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.finding import Finding
from kubespoke.operations.status.snapshot import Snapshot

if TYPE_CHECKING:
    from kubespoke.operations.etcd.state import Member, Store


def findings(seen: Snapshot) -> Iterator[Finding]:
    if seen.restoring:
        message = "a restore is under way or was interrupted, so no API server starts"
        fix = f"if nobody is at it, run `kubespoke etcd restore {seen.plan.name}` again"
        yield Finding("problem", "etcd", "restoring", message, fix)
    for planned in (seen.plan.etcd, seen.plan.events_etcd):
        if isinstance(store := seen.stores[planned.name], Unknown):
            yield Finding("problem", "etcd", "unknown", f"{planned.name} is unknown: {store.why}")
        else:
            yield from _store(seen, planned, store)


def trouble_of(member: Member) -> str | None:
    return "its host does not answer" if member.host and not member.reached else member.problem


def _store(seen: Snapshot, planned: StorePlan, store: Store) -> Iterator[Finding]:
    cluster = seen.plan.name
    if not store.has_quorum:
        last_resort = "restore {} --latest" if store.name == "etcd" else "reset-events {}"
        command = f"kubespoke etcd {last_resort.format(cluster)}"
        fix = f"bring its members back; only if their data is lost, `{command}`"
        message = f"no member of {store.name} shows a quorum"
        yield Finding("problem", "etcd", "no-quorum", message, fix)
    for member in store.members:
        if member.standing == "outside" and member.reached:
            message = f"{member.name} has not been joined to its store"
            yield Finding(
                "notice", "etcd", "behind-spec", message, f"kubespoke etcd roll {cluster}"
            )
        elif not member.healthy:
            message = f"{member.name} is down: {trouble_of(member)}"
            yield Finding("problem", "etcd", "member-down", message, _cure(cluster, store, member))

    defrag = f"kubespoke etcd defrag {cluster}"
    for alarm in store.alarms:
        message = f"{store.name} has the alarm {alarm}, and takes no writes"
        yield Finding(
            "problem", "etcd", "etcd-alarm", message, defrag if alarm == "NOSPACE" else None
        )
    percent = 100 * store.size_bytes / planned.quota_bytes
    if percent > seen.plan.monitor.thresholds.quota_percent and not store.alarms:
        message = f"{store.name} fills {percent:.0f}% of its quota"
        yield Finding("notice", "etcd", "quota-filling", message, defrag)


def _cure(cluster: str, store: Store, member: Member) -> str | None:
    if member.host is None:
        return f"pulumi up --refresh -s {cluster}"
    if store.has_quorum:
        return f"if it does not come back, `kubespoke etcd replace {cluster} {member.name}`"
    return f"kubespoke logs {member.host.name}" if member.reached else None
