"""A cluster's health as the gates see it. Nodes are left out, since they come and go."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from infra.plan.cluster import ClusterPlan
from infra.plan.roles import control_plane
from infra.plan.timers import TIMERS
from infra.release.support import version_of
from kubespoke.operations.phrases import some
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.finding import Finding
from kubespoke.operations.status.judgement import Health

GateName = Literal["refresh", "servers", "etcd", "cache", "429", "5xx", "data", "alerts", "smoke"]

_BY_PART: dict[str, GateName] = {"etcd": "etcd", "cache": "cache"}
_BY_CODE: dict[str, GateName] = {
    "refresh-failed": "refresh",
    "refresh-failing": "refresh",
    "throttling": "429",
    "failing": "5xx",
    "no-data": "data",
    "monitor-down": "data",
    "no-heartbeat": "data",
}


@dataclass(frozen=True)
class Fault:
    gate: GateName
    message: str


@dataclass(frozen=True, kw_only=True)
class ClusterHealth:
    problems: tuple[Fault, ...] = ()
    moving: tuple[Fault, ...] = ()
    """Why the servers are not yet at rest on their spec."""
    etcd_behind: frozenset[str] = frozenset()
    alerts: Mapping[str, str] = field(default_factory=dict)
    """Each critical alert's summary, by its name and labels."""
    etcd_version: str = ""

    def faults(self, known_alerts: Collection[str], *, etcd_rolled: bool = True) -> list[Fault]:
        new = (f"{name}: {text}" for name, text in self.alerts.items() if name not in known_alerts)
        faults = [
            *self.problems,
            *self.moving,
            *(Fault("alerts", alert) for alert in new),
        ]
        if etcd_rolled and self.etcd_behind:
            faults.append(Fault("etcd", f"behind their spec: {some(self.etcd_behind)}"))
        return faults


@dataclass(frozen=True, kw_only=True)
class Timeouts:
    """In seconds."""

    servers: float
    """For every server to be replaced in turn."""
    rates: float
    """For a burst of errors to leave the rates' window."""
    other: float
    """For a new host, such as the monitor's, to boot and fill its first window."""
    soak: float

    def of(self, gate: GateName) -> float:
        limits = {"refresh": 0, "servers": self.servers, "cache": self.servers}
        limits |= {"429": self.rates, "5xx": self.rates}
        return limits.get(gate, self.other)


def timeouts_for(plan: ClusterPlan) -> Timeouts:
    timers, windows = TIMERS[plan.timers], plan.monitor.windows
    one = timers.launch_timeout + timers.warm_up + timers.deregistration_delay + timers.stop_timeout
    hosts = max(instances.count for role, instances in control_plane(plan).items() if role.nlb)
    return Timeouts(
        servers=(hosts + 1) * one,  # after a failure, a doomed host must leave first
        rates=windows.rate + 3 * windows.scrape,
        other=one + windows.rate,
        soak=2 * windows.rate,
    )


def health_for_gates(health: Health) -> ClusterHealth:
    seen = health.snapshot
    problems = [f for f in health.problems(without=("nodes",)) if f.code != "alert"]
    alerts = () if isinstance(seen.signals, Unknown) else seen.signals.alerts
    known = (etcd for etcd in seen.stores.values() if not isinstance(etcd, Unknown))
    members = [member for etcd in known for member in etcd.members]
    behind = () if isinstance(seen.behind, Unknown) else seen.behind
    return ClusterHealth(
        problems=(*map(_fault, problems), *_unmeasured(health)),
        moving=tuple(_fault(f) for f in health.findings if f.under_way and f.part in seen.groups),
        etcd_behind=frozenset(
            member.name
            for member in members
            if member.host and (member.host.id in behind or member.standing == "outside")
        ),
        alerts={
            " ".join([alert.name, *(f"{k}={v}" for k, v in sorted(alert.labels.items()))]): (
                alert.summary
            )
            for alert in alerts
            if alert.severity == "critical"
        },
        etcd_version=min(
            (each.status.version for each in members if each.status), key=version_of, default=""
        ),
    )


def _fault(finding: Finding) -> Fault:
    gate = _BY_CODE.get(finding.code) or _BY_PART.get(finding.part, "servers")
    return Fault(gate, finding.message)


def _unmeasured(health: Health) -> Iterator[Fault]:
    """The cluster's rates may still be those of the servers that have left."""
    group, signals = health.snapshot.api.group, health.snapshot.signals
    if not (isinstance(group, Unknown) or isinstance(signals, Unknown)) and signals.rates:
        ready = {server.id for server in group.servers if server.ready}
        if missing := ready - signals.by_server.keys():
            yield Fault("data", f"the monitor has no figures of {some(missing)}")
