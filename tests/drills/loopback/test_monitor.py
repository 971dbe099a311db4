"""A real monitor that watches a real control plane, which it finds through the emulator's EC2."""

import json
import re
import signal
import subprocess
import urllib.request
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPSConnection
from types import SimpleNamespace

import pytest

from agent.channel.routes import Asked
from agent.etcd.disk import SCRATCH
from agent.monitor import routes
from control_plane.daemons import Autoscaler, Pools, Queues, Repair
from control_plane.monitor.dashboard import dashboard
from control_plane.monitor.scrapes import kept_series
from control_plane.monitor.spec import rules
from infra.client_tls import trusting
from infra.errors import BadInputError
from infra.plan.company import CompanyRules
from infra.plan.spec import INSTANCE_ID_FILE, LOG_SHIPPER
from infra.release.catalog import node_binaries
from infra.release.downloads import unpack
from kubespoke.operations.clients.prometheus import metrics_of
from kubespoke.operations.monitor import GRAFANA, silence_labels, write_grafana
from tests.built import NEWEST
from tests.component.addons import apply_all
from tests.component.instances import as_instance, start_issuer
from tests.component.loopback import request
from tests.component.monitor import Webhook, certify, new_monitor, start_monitor, subscribe
from tests.starved import starved
from tests.waiting import eventually

DEFAULT = "/api/v1/namespaces/default"
SECRET_PATH = "/kept-in-secrets-manager"
# Some receivers are broken, and the controller of gangs is not started.
EXPECTED = {"ReceiverLeftOut", "MonitorScrapeFailing"}


# These take gangs, a Capacity Block or faulty nodes: see test_gang_alert.py, test_repair.py and
# drills/spokes/test_gpu_pool.py.
ELSEWHERE = tuple(
    f"kubespoke_{start}"
    for start in (
        "gang_",
        "capacity_block_",
        "node",
        "repair_halted",
        "spares_",
        "job_",
        "gpus",
        "team_",
        "autoscaler_",
    )
)
OWN = {
    f"scrape_{name}"
    for name in (
        "duration_seconds",
        "samples_scraped",
        "series_added",
        "samples_post_metric_relabeling",
    )
}


def receivers(cluster, webhook):
    secrets = cluster.account.session.client("secretsmanager")
    prefix = f"alerts/{cluster.plan.fleet}"
    secrets.create_secret(Name=f"{prefix}/hook", SecretString=webhook.url(SECRET_PATH) + "\n")
    secrets.create_secret(Name=f"{prefix}/bad", SecretString="hunter2://not a url")
    return {
        "all": {"severity": "info", "webhook_configs": [{"url": {"secret": f"{prefix}/hook"}}]},
        "pager": {
            "severity": "critical",
            "webhook_configs": [{"url": webhook.url("/pager"), "send_resolved": "False"}],
        },
        "bad-value": {"webhook_configs": [{"url": {"secret": f"{prefix}/bad"}}]},
        "no-secret": {"webhook_configs": [{"url": {"secret": f"{prefix}/missing"}}]},
        "no-file": {"webhook_configs": [{"url_file": "/etc/hook"}]},
        "bad-ca": {
            "webhook_configs": [
                {
                    "url": webhook.url("/bad-ca"),
                    "http_config": {"tls_config": {"ca": {"secret": f"{prefix}/bad"}}},
                }
            ]
        },
    }


def start_node_exporter(cluster):
    node = as_instance(cluster, cluster.machine("api"), "node")
    [exporter] = [p for p in node_binaries("1.34.3") if p.name == "node-exporter"]
    argv = [
        unpack(exporter.package) / exporter.path,
        f"--web.listen-address={node.host.address}:9100",
    ]
    node.processes["node-exporter"] = subprocess.Popen(argv, stderr=subprocess.DEVNULL)


def as_grafana(cluster, monitor):
    plan = replace(
        cluster.plan, monitor=replace(cluster.plan.monitor, address=monitor.host.address)
    )
    file, _ = write_grafana(cluster.account, [plan], cluster.directory / "grafana", days=1)
    assert file.stat().st_mode & 0o077 == 0
    [source] = json.loads(file.read_text())["datasources"]
    keys, pair = source["secureJsonData"], cluster.directory / "grafana.pem"
    pair.write_text(keys["tlsClientCert"] + keys["tlsClientKey"])
    tls = trusting(keys["tlsCACert"])
    tls.load_cert_chain(pair)
    return source, tls


def start_log_shipper(machine):
    """Loopback has no journal."""
    machine.host.write("/bin/journalctl", "#!/bin/sh\n", 0o755)
    machine.host.write(INSTANCE_ID_FILE, machine.host.instance_id)
    machine.start_daemon(LOG_SHIPPER, PATH=str(machine.host.path("bin")))


@pytest.fixture(scope="module")
def plane(new_cluster):
    cluster = new_cluster(api_servers=1, etcd_members=1, kubernetes=NEWEST)
    webhook = Webhook()
    topics = {purpose: subscribe(cluster, purpose) for purpose in ("alerts", "heartbeat")}
    # A busy machine's disk is slow, and the client below asks for little.
    thresholds = {"fsync_ms": 8000, "api_min_requests": 0.1}
    monitor = new_monitor(cluster, receivers=receivers(cluster, webhook), thresholds=thresholds)
    left_out = start_monitor(monitor)
    main, events = cluster.boot_etcd("etcd-0", "events-etcd-0")
    main.host.path(SCRATCH).mkdir(exist_ok=True)
    main.start("kubespoke-backups", f"--root={main.host.root}")
    # The monitor has no certificate yet, and no API server exists.
    eventually(lambda: ("ApiDown", "firing") in webhook.heard("/pager"))

    api = as_instance(cluster, cluster.machine("api"), "api")
    api.boot_api("kube-controller-manager", "kube-scheduler", "kubespoke-watchers")
    start_issuer(cluster, machine=api)
    for daemon in (Pools, Repair):
        apply_all(cluster, api, daemon(cluster.plan).rbac())
        api.start_daemon(daemon.name)
    certify(monitor, api)
    cluster.account.prepare_logs(cluster.plan.names, 1, CompanyRules())
    for host in (api, monitor):
        start_log_shipper(host)
    start_node_exporter(cluster)
    metrics = metrics_of(cluster.account, cluster.plan.names)
    source, grafana_tls = as_grafana(cluster, monitor)
    plane = SimpleNamespace(**locals())
    eventually(lambda: not metrics.why_stale() and metrics.error_rates())
    wait_until_firing(plane, set())
    yield plane
    webhook.shutdown()


def wait_until_firing(plane, names):
    def just_these():
        assert {alert.name for alert in plane.metrics.firing()} - EXPECTED == names
        return True

    eventually(just_these, seconds=90)


@contextmanager
def watching_endpoints(plane):
    url = f"https://{plane.api.host.address}:6443{DEFAULT}/endpoints?watch=true"
    secured = urllib.request.HTTPSHandler(context=plane.cluster.tls())
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), secured).open(url):
        yield


def test_alerts_reach_the_topic_and_the_heartbeat_its_own(plane):
    cluster = plane.cluster.plan.name

    def about(purpose, subject):
        return [each for each in plane.topics[purpose]() if each["Subject"] == subject]

    [first, *_] = eventually(lambda: about("alerts", f"[firing] {cluster}: ApiDown"))
    assert "No API server is ready" in first["Message"]
    assert "docs/runbooks.md#apidown" in first["Message"]
    assert first["MessageAttributes"]["severity"]["Value"] == "critical"
    eventually(lambda: about("alerts", f"[resolved] {cluster}: ApiDown"))
    # A new monitor has no samples for some seconds, which with these short windows counts as a
    # stall. That holds the first beat back, and the next one comes after half a minute.
    beats = eventually(plane.topics["heartbeat"])
    assert {each["Subject"] for each in beats} == {f"[firing] {cluster}: Heartbeat"}
    assert about("alerts", f"[firing] {cluster}: Heartbeat") == []


def test_a_broken_receiver_is_left_out_and_reported_and_no_secret_is_shown(plane):
    assert "store the bare value" in plane.left_out["bad-value"]
    assert "/missing" in plane.left_out["no-secret"]
    assert "cannot read /etc/hook" in plane.left_out["no-file"]
    assert "tls_config is unusable" in plane.left_out["bad-ca"]
    assert plane.left_out.keys() == {"bad-value", "no-secret", "no-file", "bad-ca"}
    eventually(lambda: ("ReceiverLeftOut", "firing") in plane.webhook.heard(SECRET_PATH))
    eventually(lambda: ("ReceiverLeftOut", "firing") in plane.webhook.heard("/pager"))
    shown = [*plane.left_out.values(), plane.monitor.host.spec.encode().decode()]
    assert not any(
        secret in text for text in shown for secret in ("hunter2", SECRET_PATH, "/pager")
    )


def test_prometheus_answers_only_the_clusters_own_clients_and_takes_no_command(plane):
    url = f"https://{plane.monitor.host.address}:9090"
    assert request(f"{url}/api/v1/query?query=up", tls=plane.cluster.tls())[0] == 200
    for signer in (None, "etcd-ca"):
        with pytest.raises(OSError, match=r"(?i)alert|reset|eof|broken pipe"):
            request(f"{url}/api/v1/query?query=up", tls=plane.cluster.tls(signer=signer))
    for path in ("/-/quit", "/api/v1/admin/tsdb/delete_series?match[]=up", "/api/v1/write"):
        assert request(url + path, b"", tls=plane.cluster.tls())[0] >= 400


@pytest.mark.parametrize(("query", "reason"), [("up{", "parse error"), ("up[1m]", "a matrix")])
def test_a_bad_query_is_bad_input(plane, query, reason):
    with pytest.raises(BadInputError, match=reason):
        plane.metrics.query(query)


def test_grafanas_certificate_reads_metrics_and_nothing_of_the_api(plane):
    assert request(f"{plane.source['url']}/api/v1/query?query=up", tls=plane.grafana_tls)[0] == 200
    assert plane.cluster.api(plane.api, f"{DEFAULT}/pods", tls=plane.grafana_tls)[0] == 403


def test_a_silence_replaces_its_like_and_can_be_ended(plane, monkeypatch):
    monkeypatch.setattr(routes, "ALERTMANAGER", plane.monitor.localize(routes.ALERTMANAGER))

    def reasons_after(seconds, why, host=None):
        labels = silence_labels(plane.cluster.plan, "etcdmemberdown", host)
        data = {"labels": labels, "seconds": seconds, "why": why, "by": "ada"}
        answer = routes.set_silence(Asked(root=None, address=None, data=data))
        return sorted(each["why"] for each in answer["silences"])

    assert reasons_after(60, "first") == ["first"]
    assert reasons_after(60, "second") == ["second"]
    assert reasons_after(60, "one", "etcd-0") == ["one", "second"]
    assert reasons_after(0, "") == ["one"]


def test_each_served_certificate_is_read(plane):
    def days_left():
        found = plane.metrics.query("(probe_ssl_earliest_cert_expiry - time()) / 86400")
        return {sample.labels["instance"]: round(sample.value) for sample in found}

    own = dict.fromkeys(("etcd-0", "events-etcd-0", plane.api.host.instance_id), 365)
    eventually(lambda: days_left() == own | {"monitor": 30})


def test_whoever_watches_endpoints_is_named_until_they_stop(plane):
    with watching_endpoints(plane):
        wait_until_firing(plane, {"EndpointsWatched"})
        [alert] = [each for each in plane.metrics.firing() if each.severity == "info"]
        assert alert.summary.startswith("tester has 1 watches on Endpoints")
        eventually(lambda: ("EndpointsWatched", "firing") in plane.webhook.heard(SECRET_PATH))
        assert ("EndpointsWatched", "firing") not in plane.webhook.heard("/pager")
    wait_until_firing(plane, set())


def test_with_the_events_etcd_down_only_its_alert_fires(plane):
    failed = 'sum(apiserver_request_total{resource="events",code=~"5.."}) >= 5'
    event = {"metadata": {"generateName": "e"}, "involvedObject": {"namespace": "default"}}
    plane.events.processes["etcd"].send_signal(signal.SIGSTOP)
    try:
        for _ in range(5):
            assert plane.cluster.api(plane.api, f"{DEFAULT}/events?timeout=200ms", event)[0] >= 500
        assert plane.cluster.api(plane.api, "/readyz")[0] == 500
        eventually(lambda: plane.metrics.query(failed))
        wait_until_firing(plane, {"EventsEtcdDown"})
        assert plane.metrics.error_rates().failed == 0
    finally:
        plane.events.processes["etcd"].send_signal(signal.SIGCONT)
    wait_until_firing(plane, set())


def overload(plane):
    """The answers to writes that all wait for their body at once, each holding a seat."""
    address, path = plane.api.host.address, "/api/v1/namespaces/kube-public/configmaps"
    headers = {"Content-Type": "application/json", "Content-Length": "2"}
    writes = [HTTPSConnection(address, 6443, timeout=20, context=plane.grafana_tls) for _ in "abcd"]
    for write in writes:
        write.request("POST", path, headers=headers)
    answers = []
    for write in writes:
        with closing(write):
            write.send(b"{}")
            answers.append(write.getresponse().status)
    return answers


def test_real_429s_page_name_their_priority_level_and_resolve(plane):
    may_write = {
        "metadata": {"name": "writer"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
        "subjects": [{"kind": "User", "name": GRAFANA}],
    }
    bindings = "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/rolebindings"
    assert plane.cluster.api(plane.api, bindings, may_write)[0] == 201
    for body in starved({"kind": "User", "user": {"name": GRAFANA}}, shares=0):
        path = f"/apis/{body['apiVersion']}/{body['kind'].lower()}s"
        assert plane.cluster.api(plane.api, path, body)[0] == 201
    paged = ("ApiThrottling", "firing")
    eventually(lambda: 429 in overload(plane) and paged in plane.webhook.heard("/pager"))
    assert plane.metrics.rejections()[0].priority_level == "starved"
    assert plane.metrics.error_rates_by_server()[plane.api.host.instance_id].throttled > 0.05
    wait_until_firing(plane, set())
    eventually(lambda: ("ApiThrottling", "resolved") in plane.webhook.heard(SECRET_PATH))
    assert ("ApiThrottling", "resolved") not in plane.webhook.heard("/pager")


def test_every_metric_of_the_rules_and_the_dashboard_is_in_a_real_scrape_and_no_other(plane):
    [group] = rules(plane.cluster.plan)["groups"]
    panels = [target for panel in dashboard()["panels"] for target in panel.get("targets", ())]
    used = set()
    for expression in (each["expr"] for each in (*group["rules"], *panels)):
        plane.metrics.query(expression)
        bare = re.sub(r"\{.*?\}|\b(by|on) \(.*?\)", "", expression)
        used |= set(re.findall(r"\b((?:[a-z]+|DCGM)[_:][\w:]+)\b(?!\()", bare))
    recorded = {each["record"] for each in group["rules"] if "record" in each}
    # The dashboard also serves clusters with quotas and autoscaling, which this one lacks.
    optional = {*Queues.metrics.series, *Autoscaler.metrics.series}
    assert used - recorded - optional == set().union(*kept_series(plane.cluster.plan).values())

    def stored():
        names = plane.metrics.query('count by (__name__) ({__name__=~"[a-z]+[_:].*"})')
        assert {sample.labels["__name__"] for sample in names} - OWN == {
            n for n in used if not n.startswith((*ELSEWHERE, "DCGM_", "pool:gpu", "name:gpu"))
        }
        return True

    with watching_endpoints(plane):
        eventually(stored, seconds=10)
