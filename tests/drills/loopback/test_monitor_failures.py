"""A real monitor that breaks. Its heartbeat stops, someone is told, and `status` says so."""

import json
import resource
import signal
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from control_plane.monitor.routing import topic_name
from control_plane.monitor.spec import RULES
from infra.errors import KubespokeError
from kubespoke.operations.clients.prometheus import metrics_of
from kubespoke.operations.status.asking import Inquiry
from kubespoke.operations.status.gathering import gather
from kubespoke.operations.status.judgement import judge
from kubespoke.operations.status.report import report
from tests.component.instances import start_issuer
from tests.component.loopback import request
from tests.component.monitor import Webhook, certify, new_monitor, start_monitor, subscribe
from tests.waiting import eventually

FAILING = {"alert": "Broken", "expr": "vector(1) + on () up"}
FAILING |= {"labels": {"severity": "info"}, "annotations": {"summary": "A test"}}


@pytest.fixture(scope="module")
def plane(new_cluster):
    cluster, webhook = new_cluster(programs=False, api_servers=1, etcd_members=1), Webhook()
    beats = subscribe(cluster, "heartbeat")
    subscribe(cluster, "alerts")
    hook = {"url": webhook.url("/pager"), "send_resolved": "True"}
    pager = {"severity": "critical", "webhook_configs": [hook]}
    monitor = new_monitor(cluster, receivers={"pager": pager})
    certify(monitor, start_issuer(cluster))
    left_out = start_monitor(monitor)
    metrics = metrics_of(cluster.account, cluster.plan.names)
    eventually(beats, seconds=90)
    yield SimpleNamespace(**locals())
    webhook.shutdown()


def beating(plane):
    """As Alertmanager sees it, which sends only what it holds to be firing."""
    alerts = json.loads(request(f"http://{plane.monitor.host.address}:9093/api/v2/alerts")[1])
    return "Heartbeat" in {alert["labels"]["alertname"] for alert in alerts}


def status(plane):
    shown = report(judge(gather(plane.cluster.account, plane.cluster.plan, Inquiry(30))))
    return shown, {finding["code"]: finding["message"] for finding in shown["findings"]}


def paged(plane, alert):
    return eventually(lambda: (alert, "firing") in plane.webhook.heard("/pager"))


def test_a_receiver_with_a_capital_true_gets_alerts(plane):
    assert plane.left_out == {}
    paged(plane, "ApiDown")


def test_with_its_disk_full_the_heartbeat_stops_and_no_figure_is_shown_as_current(plane):
    eventually(lambda: beating(plane))
    assert {"monitor-down", "no-heartbeat"}.isdisjoint(status(plane)[1])
    plane.webhook.received.clear()
    # Every write to a file fails, as on a full disk, and that takes no root.
    pid, unlimited = plane.monitor.processes["prometheus"].pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, unlimited))
    try:
        eventually(lambda: not beating(plane))
        paged(plane, "MonitorStalled")
        shown, said = status(plane)
        assert (shown["rates"], shown["alerts"]) == (None, None)
        assert "it has stored no sample in the last 12 s" in said["monitor-down"]
        assert "file too large" in said["monitor-down"]
        with pytest.raises(KubespokeError, match="stored no sample"):
            plane.metrics.error_rates()
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    eventually(lambda: beating(plane) and not plane.metrics.why_stale())


@contextmanager
def with_rule(plane, rule):
    file, prometheus = plane.monitor.host.path(RULES), plane.monitor.processes["prometheus"]
    before = file.read_text()
    [group] = json.loads(before)["groups"]
    try:
        file.write_text(json.dumps({"groups": [group | {"rules": [*group["rules"], rule]}]}))
        prometheus.send_signal(signal.SIGHUP)
        yield
    finally:
        file.write_text(before)
        prometheus.send_signal(signal.SIGHUP)


@pytest.mark.slow
def test_a_rule_that_fails_stops_the_heartbeat_and_pages(plane):
    eventually(lambda: beating(plane))
    with with_rule(plane, FAILING):
        paged(plane, "MonitorRulesFailing")
        eventually(lambda: not beating(plane))
        assert "no-heartbeat" in status(plane)[1]
    with with_rule(plane, {"record": "broken", "expr": FAILING["expr"]}):
        eventually(lambda: "cannot record rates (broken: " in str(plane.metrics.why_stale()))
        eventually(lambda: not beating(plane))
    eventually(lambda: beating(plane) and not plane.metrics.why_stale())


@pytest.mark.slow
def test_the_heartbeat_stops_while_the_topic_of_alerts_refuses_them(plane):
    eventually(lambda: beating(plane))
    sns = plane.cluster.account.session.client("sns")
    topic = sns.create_topic(Name=topic_name(plane.cluster.plan.names, "alerts"))["TopicArn"]
    sns.delete_topic(TopicArn=topic)
    with with_rule(plane, FAILING | {"alert": "New", "expr": "vector(1)"}):
        eventually(lambda: "NotificationsFailing" in {each.name for each in plane.metrics.firing()})
        eventually(lambda: not beating(plane))
        assert "no-heartbeat" in status(plane)[1]
        subscribe(plane.cluster, "alerts")
    eventually(lambda: beating(plane), seconds=90)
