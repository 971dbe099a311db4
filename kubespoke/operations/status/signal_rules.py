"""What the monitor's figures and alerts mean, by the fleet file's thresholds."""

from collections import defaultdict
from collections.abc import Iterator

from kubespoke.operations.clients.prometheus import Alert
from kubespoke.operations.status.asking import Unknown
from kubespoke.operations.status.finding import Finding
from kubespoke.operations.status.snapshot import Signals, Snapshot


def findings(seen: Snapshot) -> Iterator[Finding]:
    if topic := seen.unheard_topic:
        lost = "that the monitor is down" if seen.plan.monitor.receivers else "of any alert"
        message = f"nobody would hear {lost}, since the alerts' topic has no subscriber"
        fix = f"aws sns subscribe --topic-arn {topic} --protocol email --notification-endpoint YOU"
        yield Finding("notice", "monitor", "no-subscriber", message, fix)
    if isinstance(signals := seen.signals, Unknown):
        message = f"rates and alerts are unknown, since the monitor is down: {signals.why}"
        yield Finding("problem", "monitor", "monitor-down", message)
        return
    if not signals.heartbeat:
        message = "alerts may reach nobody: Alertmanager is down, SNS refuses it, or a rule fails"
        fix = f"kubespoke logs {seen.plan.names.tags('monitor')['Name']}"
        yield Finding("problem", "monitor", "no-heartbeat", message, fix)
    if signals.rates is None:
        yield Finding("problem", "monitor", "no-data", "the monitor has no API server's figures")

    limits = seen.plan.monitor.thresholds
    if excess := _excess(signals, "throttled", limits.api_429_percent, limits.api_min_requests):
        message = f"429s are {excess}{_culprits(seen, signals)}"
        yield Finding("problem", "api", "throttling", message)
    if excess := _excess(signals, "failed", limits.api_5xx_percent, limits.api_min_requests):
        yield Finding("problem", "api", "failing", f"5xx answers are {excess}")

    by_name = defaultdict[tuple[str, str], list[Alert]](list)
    for alert in signals.alerts:
        by_name[alert.name, alert.severity].append(alert)
    for (name, severity), (first, *others) in by_name.items():
        more = f" (and {len(others)} more)" if others else ""
        message = f"{name} ({severity}) since {first.since:%F %R} UTC: {first.summary}{more}"
        yield Finding(
            "problem" if severity == "critical" else "notice", "monitor", "alert", message
        )


def _excess(signals: Signals, kind: str, percent: float, floor: float) -> str | None:
    """In the whole cluster, or else on its worst server, which the whole can hide."""
    by_server = sorted(signals.by_server.items(), key=lambda pair: -getattr(pair[1], kind))
    for where, rates in (("", signals.rates), *((f" to {k}", v) for k, v in by_server)):
        if rates and rates.requests >= floor and (share := 100 * getattr(rates, kind)) > percent:
            return f"{share:.1f}% of requests{where}, and the threshold is {percent:g}%"
    return None


def _culprits(seen: Snapshot, signals: Signals) -> str:
    levels = [f"at priority level {each.priority_level}" for each in signals.rejections[:1]]
    clients = [f"to {each.user} ({each.request})" for each in seen.throttled[:1]]
    return f"; most go {' '.join(clients + levels)}" if levels or clients else ""
