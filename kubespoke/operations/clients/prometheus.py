"""A cluster's Prometheus, asked from the hub. It needs neither the API nor the issuer."""

import json
import ssl
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlencode

from infra.aws.account import LiveAccount
from infra.client_tls import present, trusting
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import KeyPair, issue
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports, signals
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.credentials.cas import operator_name, published_bundle, signing_ca
from kubespoke.operations.clients.hosts import FleetHost, cluster_hosts
from kubespoke.operations.clients.https import UnavailableError, call

LIFETIME = timedelta(minutes=15)


@dataclass(frozen=True, kw_only=True)
class Sample:
    labels: dict[str, str]
    value: float


@dataclass(frozen=True, kw_only=True)
class Alert:
    name: str
    severity: str
    summary: str
    labels: dict[str, str]
    since: datetime


@dataclass(frozen=True, kw_only=True)
class ErrorRates:
    requests: float
    """A second."""
    throttled: float
    """The share answered with 429."""
    failed: float
    """The share answered with 5xx."""


@dataclass(frozen=True, kw_only=True)
class Rejection:
    priority_level: str
    flow_schema: str
    reason: str
    rate: float


@dataclass(frozen=True, kw_only=True)
class Metrics:
    address: str
    tls: ssl.SSLContext

    def query(self, expression: str) -> list[Sample]:
        data = self._ask("query", query=expression)
        if data["resultType"] == "scalar":
            return [Sample(labels={}, value=float(data["result"][1]))]
        if data["resultType"] != "vector":
            raise BadInputError(
                f"the query gives a {data['resultType']}, not a value for each series; "
                "put it in a function such as rate() or max_over_time()"
            )
        return [Sample(labels=e["metric"], value=float(e["value"][1])) for e in data["result"]]

    def firing(self) -> list[Alert]:
        """The most severe first."""
        alerts = [
            Alert(
                name=labels.pop("alertname"),
                severity=labels.pop("severity"),
                summary=each["annotations"]["summary"],
                labels=labels,
                since=datetime.fromisoformat(each["activeAt"]),
            )
            for each in self._ask("alerts")["alerts"]
            if each["state"] == "firing"
            and (labels := each["labels"])["severity"] in signals.SEVERITIES
        ]
        return sorted(alerts, key=lambda a: (signals.SEVERITIES.index(a.severity), a.name, a.since))

    def why_stale(self) -> str | None:
        """Prometheus answers with a series' last value for five minutes, however it ended."""
        groups = self._ask("rules", exclude_alerts="true")["groups"]
        if not groups:
            return "it has loaded no rules"
        failed = [rule for group in groups for rule in group["rules"] if rule.get("lastError")]
        cause = f" ({failed[0]['name']}: {failed[0]['lastError']})" if failed else ""
        # By its own clock, since ours may differ.
        now = self.query("time()")[0].value
        stored = max((each.value for each in self.query("max(timestamp(up))")), default=0)
        evaluated = min(datetime.fromisoformat(g["lastEvaluation"]).timestamp() for g in groups)
        fresh = signals.FRESH_SCRAPES * max(group["interval"] for group in groups)
        for deed, last in (("stored no sample", stored), ("evaluated no rule", evaluated)):
            if now - last > fresh:
                return f"it has {deed} in the last {fresh:g} s{cause}"
        if any(rule["type"] == "recording" for rule in failed):
            return f"it cannot record rates{cause}"
        return None

    def has_heartbeat(self) -> bool:
        alerts = self._ask("alerts")["alerts"]
        return any(each["labels"]["alertname"] == signals.HEARTBEAT for each in alerts)

    def error_rates(self) -> ErrorRates | None:
        """None while no server can be scraped. It raises if they would not be current."""
        if why := self.why_stale():
            raise UnavailableError(f"{why}; if its disk is full, raise monitor.disk_gib")
        return self._rates(signals.REQUESTS, signals.THROTTLED, signals.FAILED).get("")

    def error_rates_by_server(self) -> dict[str, ErrorRates]:
        return self._rates(signals.SERVER_REQUESTS, signals.SERVER_THROTTLED, signals.SERVER_FAILED)

    def rejections(self) -> list[Rejection]:
        """Where API Priority and Fairness turns requests away, the most first."""
        return [
            Rejection(
                priority_level=sample.labels.get("priority_level", ""),
                flow_schema=sample.labels.get("flow_schema", ""),
                reason=sample.labels.get("reason", ""),
                rate=sample.value,
            )
            for sample in self.query(f"sort_desc({signals.REJECTED} > 0)")
        ]

    def _rates(self, requests: str, throttled: str, failed: str) -> dict[str, ErrorRates]:
        found: dict[str, dict[str, float]] = {}
        for sample in self.query(f'{{__name__=~"{requests}|{throttled}|{failed}"}}'):
            values = found.setdefault(sample.labels.get("instance", ""), {})
            values[sample.labels["__name__"]] = sample.value
        # With no request at all there is no share of them.
        return {
            server: ErrorRates(
                requests=values[requests],
                throttled=values.get(throttled, 0),
                failed=values.get(failed, 0),
            )
            for server, values in found.items()
            if requests in values
        }

    def _ask(self, route: str, **parameters: str) -> dict[str, Any]:
        path = f"/api/v1/{route}?{urlencode(parameters)}"
        status, content = call(self.address, ports.PROMETHEUS, self.tls, path)
        try:
            answer: dict[str, Any] = json.loads(content)
        except ValueError:
            raise UnavailableError(
                f"Prometheus at {self.address} answered HTTP {status}; "
                "it is probably reading its data after a start, so try again shortly"
            ) from None
        if status != 200:
            kind = BadInputError if status == 400 else KubespokeError
            raise kind(f"Prometheus at {self.address}: {answer['error']}")
        return dict(answer["data"])


def metrics_of(account: LiveAccount, names: ClusterNames, host: FleetHost | None = None) -> Metrics:
    address = (host or find_monitor(account, names)).address
    tls = trusting(published_bundle(account, names, KUBERNETES_CA))
    present(tls, reader_certificate(account, names, operator_name(account), LIFETIME))
    return Metrics(address=address, tls=tls)


def reader_certificate(
    account: LiveAccount, names: ClusterNames, name: str, lifetime: timedelta
) -> KeyPair:
    """It opens Prometheus. It names no group, so the API grants it next to nothing."""
    ca = signing_ca(account, names, KUBERNETES_CA)
    return issue(ca, name, lifetime=lifetime, client=True)


def find_monitor(account: LiveAccount, names: ClusterNames) -> FleetHost:
    if hosts := cluster_hosts(account, names, ["monitor"]):
        return hosts[0]
    raise KubespokeError(
        f"{names.cluster} has no running monitor; "
        f"`pulumi up --refresh -s {names.cluster}` launches one"
    )
