"""The monitor, from a real fault to a webhook, and through its own replacement."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.drills.alerts import query
from tests.starved import starved
from tests.waiting import eventually

MONITOR = "demo-alpha-monitor"
SECRET, HOOK = "alerts/drill", "http://127.0.0.1:8099/known-to-secrets-manager-alone"
RECEIVER = {"webhook_configs": [{"url": {"secret": SECRET}}]}
WEBHOOK = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        with open("/run/heard", "ab") as heard:
            heard.write(self.rfile.read(int(self.headers["Content-Length"])).strip() + b"\\n")
        self.send_response(204)
        self.end_headers()
open("/run/heard", "a").close()
HTTPServer(("127.0.0.1", 8099), Handler).serve_forever()
"""
WRITER = {"kind": "ServiceAccount", "name": "slow-writer", "namespace": "default"}
MAY_WRITE = [
    {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "slow-writer"}},
    {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "RoleBinding",
        "metadata": {"name": "slow-writer"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
        "subjects": [WRITER],
    },
]
BROKEN_WEBHOOK = {
    "apiVersion": "admissionregistration.k8s.io/v1",
    "kind": "ValidatingWebhookConfiguration",
    "metadata": {"name": "broken"},
    "webhooks": [
        {
            "name": "broken.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:9/"},
            "objectSelector": {"matchLabels": {"slow-writer": "true"}},
            "rules": [
                {key: ["*"] for key in ("apiGroups", "apiVersions", "operations", "resources")}
            ],
        }
    ],
}
SMALL_LEVEL = starved(
    {"kind": "ServiceAccount", "serviceAccount": {"name": "slow-writer", "namespace": "default"}},
    shares=1,
)


def kubespoke(demo, *arguments, **options):
    return demo.operator("kubespoke", "monitor", *arguments, **options)


@pytest.mark.parametrize("cluster", ["alpha", "beta"])
def test_every_process_of_its_own_cluster_is_scraped(demo, cluster):
    def hosts(*roles):
        found = (host for role in roles for host in demo.hosts(cluster=cluster, role=role))
        return {
            host["name"].removeprefix(f"demo-{cluster}-") if "etcd" in host["role"] else host["id"]
            for host in found
        }

    on_api = ("api", "api-ready", "api-watchers", "scheduler", "controller-manager")
    on_api += ("pools", "repair")
    expected = dict.fromkeys(on_api, hosts("api")) | {
        "etcd": hosts("etcd", "events-etcd"),
        "etcd-backup": hosts("etcd"),
        "logs": {h["id"] for h in demo.hosts(cluster=cluster) if h["role"] != "node"},
        "node": hosts("node"),
        "prometheus": {"monitor"},
        "certificate": hosts("api", "etcd", "events-etcd", "node") | {"monitor"},
    }

    def all_answer():
        answering = {}
        expression = 'up{job!~"alertmanager|certificate"} == 1 or probe_ssl_earliest_cert_expiry'
        for labels in (sample["labels"] for sample in query(demo, cluster, expression)):
            answering.setdefault(labels["job"], set()).add(labels["instance"])
        assert answering == expected
        return True

    eventually(all_answer, seconds=120, interval=3)


@pytest.fixture(scope="module")
def heard(demo):
    """Gives alpha a webhook for a receiver, and says what has reached it."""

    def messages():
        lines = map(json.loads, demo.on(MONITOR, "cat", "/run/heard").splitlines())
        return [(each["commonLabels"]["alertname"], each["status"]) for each in lines]

    demo.aws("secretsmanager", "create_secret", Name=SECRET, SecretString=HOOK)
    try:
        with demo.editing({"clusters.alpha.monitor.receivers.drill": RECEIVER}):
            demo.up("alpha")
            demo.wait_until_booted(MONITOR)
            demo.on(MONITOR, "systemd-run", "python3", "-c", WEBHOOK)
            yield messages
    finally:
        demo.up("alpha", "--refresh")
        demo.wait_until_booted(MONITOR)
        demo.aws(
            "secretsmanager", "delete_secret", SecretId=SECRET, ForceDeleteWithoutRecovery=True
        )


@contextmanager
def writing(demo, objects, threads):
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": [*MAY_WRITE, *objects]})
    demo.kubectl("alpha", "apply", "--validate=false", "-f", "-", stdin=listed)
    try:
        server = demo.kubectl("alpha", "config", "view", "--minify", "-o=jsonpath={..server}")
        settings = [
            server.removeprefix("https://"),
            demo.kubectl("alpha", "get", "cm", "kube-root-ca.crt", r"-o=jsonpath={.data.ca\.crt}"),
            demo.kubectl("alpha", "create", "token", "slow-writer").strip(),
            threads,
        ]
        script = Path(__file__).parents[1] / "slow_writer.py"
        with demo.start("exec", "--", "python", script, stdin=subprocess.PIPE) as client:
            print(json.dumps(settings), file=client.stdin, flush=True)
            yield
    finally:
        demo.kubectl("alpha", "delete", "-f", "-", stdin=listed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("objects", "threads", "right", "wrong"),
    [
        (SMALL_LEVEL, 18, "ApiThrottling", "ApiErrors"),
        ([BROKEN_WEBHOOK], 3, "ApiErrors", "ApiThrottling"),
    ],
    ids=["429", "5xx"],
)
def test_the_right_alert_reaches_a_webhook_and_resolves(
    demo, heard, objects, threads, right, wrong
):
    start = len(heard())
    with writing(demo, objects, threads):
        eventually(lambda: (right, "firing") in heard()[start:], seconds=150, interval=3)
    eventually(lambda: (right, "resolved") in heard()[start:], seconds=150, interval=3)
    assert (wrong, "firing") not in heard()[start:]


@pytest.mark.slow
def test_a_receivers_secret_stays_on_the_monitor_and_can_be_changed(demo, heard):
    assert HOOK not in json.dumps(demo.exported("alpha"))
    assert HOOK not in demo.on(MONITOR, "cat", "/etc/kubespoke/spec.json")
    demo.aws("secretsmanager", "put_secret_value", SecretId=SECRET, SecretString="no-url")
    refusal = kubespoke(demo, "reload", "alpha", succeeds=False)
    assert "receiver drill is left out" in refusal
    assert "no-url" not in refusal
    demo.aws("secretsmanager", "put_secret_value", SecretId=SECRET, SecretString=HOOK)
    assert "every receiver is set up" in kubespoke(demo, "reload", "alpha")


@pytest.mark.slow
def test_the_heartbeat_reaches_its_topic_with_the_hosts_own_role(demo):
    arns = (topic["TopicArn"] for topic in demo.aws("sns", "list_topics")["Topics"])
    [topic] = [arn for arn in arns if "beta-heartbeat" in arn]
    queue = demo.aws("sqs", "create_queue", QueueName=topic.rpartition(":")[2])["QueueUrl"]
    endpoint = topic.replace(":sns:", ":sqs:")
    made = demo.aws("sns", "subscribe", TopicArn=topic, Protocol="sqs", Endpoint=endpoint)
    try:
        [message] = eventually(
            lambda: demo.aws("sqs", "receive_message", QueueUrl=queue).get("Messages"),
            seconds=150,
            interval=2,
        )
    finally:
        demo.aws("sns", "unsubscribe", SubscriptionArn=made["SubscriptionArn"])
        demo.aws("sqs", "delete_queue", QueueUrl=queue)
    assert json.loads(message["Body"])["Subject"] == "[firing] beta: Heartbeat"


@pytest.mark.slow
def test_metrics_and_silences_outlive_the_monitors_host(demo):
    [old] = demo.hosts(cluster="beta", role="monitor")
    kubespoke(demo, "silence", "beta", "NodesNearLimit", "--why", "kept")
    kept = ("grep", "-q", "kept", "/var/lib/monitor/alertmanager/silences")
    eventually(lambda: demo.on(old["id"], *kept) == "", seconds=90, interval=3)
    [now] = query(demo, "beta", "time() - 15")
    then = f'process_cpu_seconds_total{{job="etcd"}} @ {now["value"]}'
    before = query(demo, "beta", then)
    assert len(before) == 2

    demo.run("fault", "kill", old["id"])
    assert "pulumi up --refresh" in kubespoke(demo, "query", "beta", "up", succeeds=False)
    demo.up("beta", "--refresh")
    demo.wait_until_booted("demo-beta-monitor")
    [new] = demo.hosts(cluster="beta", role="monitor")
    assert (new["id"] != old["id"], new["address"]) == (True, old["address"])
    after = eventually(lambda: query(demo, "beta", then))
    assert sorted(after, key=str) == sorted(before, key=str)
    assert "'kept'" in kubespoke(demo, "silences", "beta")
    assert kubespoke(demo, "unsilence", "beta", "NodesNearLimit") == "nothing is silenced\n"
