"""What a monitor runs: Prometheus, Alertmanager, and a prober of certificates."""

import json
from typing import Any

from control_plane.monitor.alerts import alerts
from control_plane.monitor.rates import recording_rules
from control_plane.monitor.routing import routing
from control_plane.monitor.scrapes import ALERTMANAGER, PROBER, SCRAPER, scrape_configs
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import (
    BINARY_DIRECTORY,
    CONFIG_DIRECTORY,
    Certificate,
    HostSpec,
    Unit,
    certificate_file,
    key_file,
    trust_file,
)
from infra.protocol import monitor as files

RULES = f"{CONFIG_DIRECTORY}/rules.json"
_WEB = f"{CONFIG_DIRECTORY}/prometheus-web.json"
_PROBES = f"{CONFIG_DIRECTORY}/probes.json"
_SERVER = "prometheus"
# Unverified, or an expired certificate would give no reading at all.
_HANDSHAKE = {
    "prober": "tcp",
    "timeout": "5s",
    "tcp": {"tls": True, "tls_config": {"insecure_skip_verify": True}},
}


def monitor_spec(plan: ClusterPlan, account: str, binaries: dict[str, str]) -> HostSpec:
    documents = {
        files.PROMETHEUS_DRAFT: _prometheus(plan),
        files.ALERTMANAGER_DRAFT: routing(plan, account),
        RULES: rules(plan),
        _WEB: _web(),
        _PROBES: {"modules": {"handshake": _HANDSHAKE}},
    }
    return HostSpec(
        role="monitor",
        programs=binaries,
        secret_prefix=plan.names.secret_prefix,
        trust={"kubernetes": [KUBERNETES_CA]},
        certificates={
            SCRAPER: Certificate(
                authority=KUBERNETES_CA, common_name=SCRAPER, client=True, profile="monitor"
            ),
            _SERVER: Certificate(
                authority=KUBERNETES_CA, common_name=_SERVER, server=True, profile="serving"
            ),
        },
        files={path: json.dumps(each, indent=1) + "\n" for path, each in documents.items()},
        units=_units(plan),
    )


def rules(plan: ClusterPlan) -> dict[str, Any]:
    recorded = recording_rules(plan.monitor.windows)
    alerting = [
        {
            "alert": alert.name,
            "expr": alert.expression,
            "for": f"{alert.seconds}s",
            "labels": {"severity": alert.severity},
            "annotations": {
                "summary": alert.summary,
                "runbook": f"docs/runbooks.md#{alert.name.lower()}",
            },
        }
        for alert in alerts(plan)
    ]
    # One group is evaluated in order, so an alert sees the rates of the same moment.
    every = [*({"record": name, "expr": rule} for name, rule in recorded.items()), *alerting]
    return {"groups": [{"name": "kubespoke", "rules": every}]}


def _prometheus(plan: ClusterPlan) -> dict[str, Any]:
    interval = f"{plan.monitor.windows.scrape}s"
    return {
        "global": {
            "scrape_interval": interval,
            "evaluation_interval": interval,
            "external_labels": {"fleet": plan.fleet, "cluster": plan.name},
        },
        "rule_files": [RULES],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]},
        "scrape_configs": scrape_configs(plan),
    }


def _web() -> dict[str, Any]:
    """Whoever may sign in to the cluster may read. Nothing in Prometheus's API writes."""
    return {
        "tls_server_config": {
            "cert_file": certificate_file(_SERVER),
            "key_file": key_file(_SERVER),
            "client_auth_type": "RequireAndVerifyClientCert",
            "client_ca_file": trust_file("kubernetes"),
            "min_version": "TLS13",
        }
    }


def _units(plan: ClusterPlan) -> dict[str, Unit]:
    monitor = plan.monitor
    return {
        "prometheus": Unit(
            description="Prometheus",
            command=[f"{BINARY_DIRECTORY}/prometheus"],
            flags={
                "config.file": files.PROMETHEUS_CONFIG,
                "web.config.file": _WEB,
                "web.listen-address": f"{monitor.address}:{ports.PROMETHEUS}",
                "storage.tsdb.path": files.PROMETHEUS_DATA,
                "storage.tsdb.retention.time": f"{monitor.retention_days}d",
                # The rest is for compaction.
                "storage.tsdb.retention.size": f"{monitor.disk_gib * 3 // 4}GB",
                "rules.alert.resend-delay": f"{monitor.windows.brief // 2}s",
                "query.timeout": "25s",
                # A careless query must not take the alerts down with it.
                "query.max-samples": "10000000",
            },
            tls_ports=[ports.PROMETHEUS],
            mount=files.MOUNT,
        ),
        files.ALERTMANAGER_UNIT: Unit(
            description="Alertmanager",
            command=[f"{BINARY_DIRECTORY}/prometheus-alertmanager"],
            flags={
                "config.file": files.ALERTMANAGER_CONFIG,
                "storage.path": files.ALERTMANAGER_DATA,
                # It asks no one who they are, and whoever reaches it can silence it.
                "web.listen-address": ALERTMANAGER,
                "cluster.listen-address": "",
                # By default a lost host would take the last 15 minutes' silences with it.
                "data.maintenance-interval": "1m",
            },
            mount=files.MOUNT,
        ),
        "blackbox-exporter": Unit(
            description="Reads the certificates that hosts serve",
            command=[f"{BINARY_DIRECTORY}/prometheus-blackbox-exporter"],
            flags={
                "config.file": _PROBES,
                "web.listen-address": PROBER,
                "log.level": "warn",
                "log.prober": "error",
            },
        ),
    }
