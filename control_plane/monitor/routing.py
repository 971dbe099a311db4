"""Alertmanager's configuration. It names secrets, and the agent puts their values in."""

from collections.abc import Iterator
from typing import Any

from control_plane.monitor.alerts import STALLED
from infra.fleet.receivers.credentials import credentials_of, without_credentials
from infra.plan.cluster import ClusterPlan
from infra.plan.names import ClusterNames, aws_name, partition_of
from infra.plan.signals import HEARTBEAT, SEVERITIES

# The fleet file's names have no colon, so none can clash with these.
_TOPIC, _HEARTBEAT = "sns:alerts", "sns:heartbeat"
_REPEAT = {"critical": "1h", "warning": "12h", "info": "72h"}
# SNS takes at most 100 characters of ASCII.
_SUBJECT = "[{{ .Status }}] {{ .CommonLabels.cluster }}: {{ .CommonLabels.alertname }}"
_MESSAGE = """\
{{ range .Alerts }}[{{ .Status }}] {{ .Annotations.summary }}
{{ end }}
Cluster {{ .CommonLabels.cluster }} of fleet {{ .CommonLabels.fleet }}. \
See {{ .CommonAnnotations.runbook }}"""


def topic_name(names: ClusterNames, purpose: str) -> str:
    """For `alerts` or `heartbeat`."""
    return aws_name("group", names.fleet, names.cluster, purpose)


def topic_arn(names: ClusterNames, account: str, purpose: str) -> str:
    partition = partition_of(names.region)
    return f"arn:{partition}:sns:{names.region}:{account}:{topic_name(names, purpose)}"


def routing(plan: ClusterPlan, account: str) -> dict[str, Any]:
    windows, receivers = plan.monitor.windows, plan.monitor.receivers

    def topic(purpose: str, severity: str, **settings: Any) -> dict[str, Any]:
        settings |= {
            "topic_arn": topic_arn(plan.names, account, purpose),
            "sigv4": {"region": plan.region},
            "subject": _SUBJECT,
            "message": _MESSAGE,
            "attributes": {"severity": severity},
        }
        return {"sns_configs": [settings]}

    def route(receiver: str, least: str) -> dict[str, Any]:
        wanted = SEVERITIES[: SEVERITIES.index(least) + 1]
        return {
            "receiver": receiver,
            "matchers": [f'severity=~"{"|".join(wanted)}"'],
            "continue": True,
            "routes": [
                {"matchers": [f'severity="{each}"'], "repeat_interval": _REPEAT[each]}
                for each in wanted
            ],
        }

    heartbeat = {
        "receiver": _HEARTBEAT,
        "matchers": [f'alertname="{HEARTBEAT}"'],
        "group_wait": "0s",
        "group_interval": "30s",
        "repeat_interval": "55s",
    }
    return {
        "route": {
            "receiver": _TOPIC,
            "group_by": ["fleet", "cluster", "alertname"],
            "group_wait": f"{windows.grouping}s",
            "group_interval": f"{windows.regrouping}s",
            "routes": [
                heartbeat,
                route(_TOPIC, "info"),
                *(route(name, each.severity) for name, each in receivers.items()),
            ],
        },
        "receivers": [
            {"name": _TOPIC, **topic("alerts", "{{ .CommonLabels.severity }}")},
            {"name": _HEARTBEAT, **topic("heartbeat", "none", send_resolved=False)},
            *(
                {"name": name, **without_credentials(each.integrations(), plan.names)}
                for name, each in receivers.items()
            ),
        ],
        "inhibit_rules": [
            # What holds for the whole cluster need not be said again of each server.
            *(
                _inhibit(f'alertname="Api{signal}"', f'alertname="ApiServer{signal}"')
                for signal in ("Throttling", "Errors", "NoData")
            ),
            # Without samples, every alert on an absence fires, though the cluster is well.
            _inhibit(f'alertname="{STALLED}"', f'alertname!="{STALLED}"'),
        ],
    }


def _inhibit(source: str, target: str) -> dict[str, list[str]]:
    return {"source_matchers": [source], "target_matchers": [target]}


def typed_credentials(plan: ClusterPlan) -> dict[str, str]:
    """What has to be in Secrets Manager before the monitor starts, by name."""
    receivers = plan.monitor.receivers.values()
    found = (credentials_of(each.integrations(), plan.names) for each in receivers)
    return {name: value for each in found for name, value in each.items()}


def secret_names(plan: ClusterPlan) -> list[str]:
    def named(setting: Any) -> Iterator[str]:
        if isinstance(setting, dict) and "secret" in setting:
            yield setting["secret"]
        elif isinstance(setting, dict | list | tuple):
            for each in setting.values() if isinstance(setting, dict) else setting:
                yield from named(each)

    receivers = plan.monitor.receivers.values()
    settings = [without_credentials(each.integrations(), plan.names) for each in receivers]
    return sorted(set(named(settings)))
