"""`kubespoke monitor`: provisioning files for your own Grafana, and the labels of a silence."""

import json
from collections.abc import Sequence
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from control_plane.monitor.alerts import alerts
from control_plane.monitor.dashboard import dashboard
from infra.aws.account import LiveAccount
from infra.errors import BadInputError
from infra.files import write_file
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.names import aws_name
from infra.plan.signals import HEARTBEAT
from kubespoke.operations.clients.credentials.cas import published_bundle
from kubespoke.operations.clients.prometheus import reader_certificate

GRAFANA = "kubespoke:grafana"


def write_grafana(
    account: LiveAccount, plans: Sequence[ClusterPlan], directory: Path, days: int
) -> list[Path]:
    # JSON, which Grafana reads as YAML.
    documents = {
        directory / f"kubespoke-{plan.fleet}-{plan.name}.yaml": _source(account, plan, days)
        for plan in plans
    }
    documents[directory / "kubespoke-dashboard.json"] = dashboard()
    try:
        for path, document in documents.items():
            mode = 0o600 if "datasources" in document else 0o644
            write_file(path, json.dumps(document, indent=2).encode() + b"\n", mode)
    except OSError as error:
        raise BadInputError(
            f"cannot write to {directory}: {error.strerror}; name a directory that you may write to"
        ) from error
    return list(documents)


def _source(account: LiveAccount, plan: ClusterPlan, days: int) -> dict[str, Any]:
    certificate = reader_certificate(account, plan.names, GRAFANA, timedelta(days=days))
    source = {
        "name": f"kubespoke {plan.fleet}/{plan.name}",
        "uid": aws_name("target-group", plan.fleet, plan.name),  # Grafana allows 40 characters
        "type": "prometheus",
        "access": "proxy",
        "url": f"https://{plan.monitor.address}:{ports.PROMETHEUS}",
        "jsonData": {
            "tlsAuth": True,
            "tlsAuthWithCACert": True,
            "timeInterval": f"{plan.monitor.windows.scrape}s",
        },
        "secureJsonData": {
            "tlsCACert": published_bundle(account, plan.names, KUBERNETES_CA),
            "tlsClientCert": certificate.certificate,
            "tlsClientKey": certificate.key,
        },
    }
    return {"apiVersion": 1, "datasources": [source]}


def silence_labels(plan: ClusterPlan, alert: str, host: str | None) -> dict[str, str]:
    known = {each.name.lower(): each.name for each in alerts(plan) if each.name != HEARTBEAT}
    if alert.lower() not in known:
        close = get_close_matches(alert.lower(), known, n=3) or known
        raise BadInputError(
            f"{alert!r} is no alert that can be silenced; "
            f"name one such as {', '.join(known[each] for each in close)}"
        )
    return {"alertname": known[alert.lower()]} | ({"instance": host} if host else {})
