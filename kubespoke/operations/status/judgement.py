"""What a snapshot means. It is pure. What could not be seen is never taken to be well."""

from collections.abc import Iterator
from dataclasses import dataclass

from infra.plan.roles import ETCD, EVENTS_ETCD, control_plane
from kubespoke.operations.phrases import some
from kubespoke.operations.status import etcd_rules, group_rules, node_rules, signal_rules
from kubespoke.operations.status.asking import SILENT, Unknown
from kubespoke.operations.status.finding import Finding
from kubespoke.operations.status.snapshot import Snapshot


@dataclass(frozen=True)
class Health:
    snapshot: Snapshot
    findings: tuple[Finding, ...]
    """Problems first."""

    def problems(self, *, without: tuple[str, ...] = ()) -> list[Finding]:
        return [f for f in self.findings if f.severity == "problem" and f.part not in without]

    @property
    def healthy(self) -> bool:
        return not self.problems()

    @property
    def settled(self) -> bool:
        """The control plane is well, at rest, and runs what the fleet file says. Nodes may not."""
        moving = any(finding.under_way for finding in self.findings)
        return not moving and not self.problems(without=("nodes",))


def judge(snapshot: Snapshot) -> Health:
    findings = sorted(_findings(snapshot), key=lambda each: each.severity != "problem")
    return Health(snapshot, tuple(findings))


def _findings(seen: Snapshot) -> Iterator[Finding]:
    name = seen.plan.name
    if isinstance(seen.hosts, Unknown):
        yield Finding("problem", "cluster", "unknown", f"EC2 lists no hosts: {seen.hosts.why}")
    elif not seen.hosts and isinstance(seen.api.group, Unknown):
        fix = f"check your AWS profile, or run `pulumi up -s {name}`"
        yield Finding("problem", "cluster", "not-deployed", "it has no running host", fix)
        return
    elif seen.hosts and _is_cut_off(seen):
        # One cause, in place of a line for each host.
        message = "none of its hosts answers, so the hub is unreachable or all of them hang"
        fix = "connect the VPN (`kubespoke vpn` issues a profile) or join an office network"
        yield Finding("problem", "cluster", "unreachable", message, fix)
        yield from _by_aws(seen)
        return
    yield from etcd_rules.findings(seen)  # first, since it is the cause of most else
    yield from _by_aws(seen)
    yield from group_rules.by_hosts(seen)
    yield from signal_rules.findings(seen)
    yield from _behind(seen)
    yield from node_rules.findings(seen)


def _by_aws(seen: Snapshot) -> Iterator[Finding]:
    for group in seen.groups.values():
        yield from group_rules.by_aws(seen.plan, group)


def _is_cut_off(seen: Snapshot) -> bool:
    members = (m for s in seen.stores.values() if not isinstance(s, Unknown) for m in s.members)
    return (
        bool(seen.api.hosts)
        and all(host.failures == SILENT for host in seen.api.hosts.values())
        and not any(member.reached for member in members)
        and isinstance(seen.signals, Unknown)
        and isinstance(seen.pools.nodes, Unknown)
    )


def _behind(seen: Snapshot) -> Iterator[Finding]:
    if isinstance(seen.behind, Unknown):
        message = f"the hosts' specs could not be compared: {seen.behind.why}"
        yield Finding("problem", "cluster", "unknown", message)
        return
    name, hosts = seen.plan.name, () if isinstance(seen.hosts, Unknown) else seen.hosts
    # Those of an older launch template are behind as a matter of course, and have a finding.
    outdated = {host for group in seen.groups.values() for host in group.outdated}
    behind = [host for host in hosts if host.id in seen.behind and host.id not in outdated]
    differs = "the fleet file gives another spec than runs on"
    etcd = (ETCD.name, EVENTS_ETCD.name)
    for role in (each.name for each in control_plane(seen.plan) if each.name not in etcd):
        if ids := [host.id for host in behind if host.role == role]:
            yield Finding(
                "notice", role, "behind-spec", f"{differs} {some(ids)}", f"pulumi up -s {name}"
            )
    if members := [host.name for host in behind if host.role in etcd]:
        fix = f"kubespoke etcd roll {name}"
        yield Finding("notice", "etcd", "behind-spec", f"{differs} {some(members)}", fix)
