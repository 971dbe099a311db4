"""Keys change, and leaves expire, under a running cluster."""

import json
from contextlib import contextmanager

import pytest

from tests.drills.pods import PORT, ready_nodes, start_servers, stop_servers
from tests.waiting import eventually

TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"
TIMER = "kubespoke-renewal.timer"
HASTE = f"/run/systemd/system/{TIMER}.d"

# On the operator's machine: a shell script that puts expired certificates in the place of a host's.
EXPIRE = """
import json, sys
from datetime import timedelta
from infra.aws.account import LiveAccount
from infra.keys.certificates import issue

spec = json.load(sys.stdin)
keyring = LiveAccount.connect("us-east-1").keyring(spec["secret_prefix"])
for name, certificate in spec["certificates"].items():
    CA, past = keyring.ca(certificate["authority"]), timedelta(minutes=-1)
    pair = issue(CA, "expired", lifetime=past, client=True, serves=[sys.argv[1]])
    for suffix, text in (("key", pair.key), ("crt", pair.certificate)):
        print(f"printf %s '{text}' > /etc/kubespoke/pki/{name}.{suffix}")
"""


def report(demo):
    printed = demo.operator("kubespoke", "certs", "alpha", "--json", succeeds=None)
    return json.loads(printed)["clusters"]["alpha"]


def key_ids(demo, name):
    return [row["key"] for row in report(demo)["keys"] if row["name"] == name]


def rotate(demo, name, *stages):
    for stage in stages:
        demo.operator("kubespoke", "certs", "rotate", "alpha", name, stage, "--yes")


def assert_all_well(demo):
    found = report(demo)
    assert found["ok"], [row for row in found["keys"] + found["certificates"] if row["problem"]]
    return found


def lives(demo):
    """It changes if a node is unready for a moment, or if a pod restarts."""
    since = {
        name: [
            c["lastTransitionTime"] for c in node["status"]["conditions"] if c["type"] == "Ready"
        ]
        for name, node in ready_nodes(demo, "alpha").items()
    }
    return since, demo.kubectl("alpha", "get", "pods", "-A", "-o=jsonpath={..containerID}")


@contextmanager
def undisturbed(demo):
    """CoreDNS is a real client in a pod: it read the CA once, at its start."""
    node = demo.hosts(cluster="alpha", role="node")[0]["id"]
    try:
        start_servers(demo, "alpha", {"witness": node})
        before = lives(demo)
        yield
        service = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "late", "labels": {"drill": "server"}},
            "spec": {"ports": [{"port": PORT}]},
        }
        create = ("create", "--validate=false", "-f", "-", "-o=jsonpath={.spec.clusterIP}")
        address = demo.kubectl("alpha", *create, stdin=json.dumps(service))
        lookup = ("exec", "witness", "--", "nslookup", "-type=a", "late.default.svc.cluster.local")
        eventually(lambda: address in demo.kubectl("alpha", *lookup), seconds=120, interval=2)
        assert lives(demo) == before
        assert_all_well(demo)
    finally:
        stop_servers(demo, "alpha")


def whoami(demo, token, **options):
    server = demo.kubectl("alpha", "config", "view", "--minify", "-o=jsonpath={..server}")
    client = ("kubectl", "--kubeconfig=/dev/null", "--insecure-skip-tls-verify", f"-s={server}")
    return demo.operator(*client, f"--token={token}", "auth", "whoami", **options)


def test_certs_lists_what_each_port_serves(demo):
    served = {(row["role"], row["port"]) for row in assert_all_well(demo)["certificates"]}
    assert {("api", 6443), ("api", 8443), ("etcd", 2379), ("node", 10250)} <= served


@pytest.mark.slow
def test_the_kubernetes_ca_changes_while_nodes_stay_ready_and_pods_keep_their_access(demo):
    [old] = key_ids(demo, "kubernetes-ca")
    stale = demo.directory / "stale.kubeconfig"
    demo.operator("kubespoke", "kubeconfig", "alpha", "--break-glass", "-o", stale)
    with undisturbed(demo):
        rotate(demo, "kubernetes-ca", "trust", "use")
        demo.kubectl("alpha", f"--kubeconfig={stale}", "get", "nodes")
        demo.operator("kubespoke", "kubeconfig", "alpha", "--break-glass")
        rotate(demo, "kubernetes-ca", "drop")
    refusal = demo.kubectl("alpha", f"--kubeconfig={stale}", "get", "nodes", succeeds=False)
    assert "You must be logged in" in refusal
    assert old not in {row["key"] for row in report(demo)["certificates"]}
    demo.operator("pulumi", "preview", "-s", "alpha", "--expect-no-changes")
    demo.up("alpha.addons")


@pytest.mark.slow
def test_the_service_account_key_changes_while_pods_keep_their_access(demo):
    with undisturbed(demo):
        old = demo.kubectl("alpha", "exec", "witness", "--", "cat", TOKEN)
        rotate(demo, "service-account", "trust", "use")
        assert "system:serviceaccount:default:default" in whoami(demo, old)
        rotate(demo, "service-account", "drop")
        new = demo.kubectl("alpha", "exec", "witness", "--", "cat", TOKEN)
        assert "system:serviceaccount:default:default" in whoami(demo, new)
        assert "Unauthorized" in whoami(demo, old, succeeds=False)


@pytest.mark.slow
def test_etcds_ca_changes_one_member_at_a_time(demo):
    [old] = key_ids(demo, "etcd-ca")
    with undisturbed(demo):
        rotate(demo, "etcd-ca", "trust", "use", "drop")
    assert old not in {row["key"] for row in report(demo)["certificates"]}


@pytest.mark.slow
def test_old_secrets_and_an_older_backup_outlast_the_encryption_key(demo):
    read = ("get", "secret", "old", "-o=jsonpath={.data.a}")
    demo.kubectl("alpha", "create", "secret", "generic", "old", "--from-literal=a=b")
    backup = json.loads(demo.operator("kubespoke", "etcd", "backup", "alpha", "--json"))
    old = key_ids(demo, "encryption")[0]
    rotate(demo, "encryption", "trust", "use", "drop")
    assert old in key_ids(demo, "encryption")[1:]
    assert demo.kubectl("alpha", *read) == "Yg=="

    demo.kubectl("alpha", "delete", "secret", "old")
    demo.operator("kubespoke", "etcd", "restore", "alpha", backup["name"], "--yes")
    assert eventually(lambda: demo.kubectl("alpha", *read), seconds=240, interval=2) == "Yg=="
    demo.kubectl("alpha", "delete", "secret", "old")
    demo.settled("alpha")


@pytest.mark.slow
@pytest.mark.parametrize(("role", "unit"), [("node", "kubelet"), ("etcd", "etcd")])
def test_a_host_whose_leaves_have_expired_recovers_alone(demo, role, unit):
    host = demo.hosts(cluster="alpha", role=role)[0]
    spec = demo.on(host["id"], "cat", "/etc/kubespoke/spec.json")
    script = demo.operator("python", "-c", EXPIRE, host["address"], stdin=spec)
    # The restart ends the connections that it made while its certificates were good.
    demo.on(host["id"], "sh", "-e", stdin=f"{script}\nsystemctl restart {unit}")
    [row] = [row for row in report(demo)["certificates"] if row["host"] == host["id"]]
    assert "certificate has expired" in row["problem"]

    # Only the wait for the host's own timer is cut short.
    haste = "[Timer]\nOnActiveSec=1\nRandomizedDelaySec=0\nAccuracySec=1\n"
    reload = f"systemctl daemon-reload; systemctl restart {TIMER}"
    demo.on(
        host["id"], "sh", "-ec", f"mkdir -p {HASTE}; cat > {HASTE}/a.conf; {reload}", stdin=haste
    )
    try:
        eventually(lambda: assert_all_well(demo), seconds=180, interval=3)
    finally:
        demo.on(host["id"], "sh", "-ec", f"rm -r {HASTE}; {reload}")
    if role == "etcd":
        eventually(lambda: demo.on(host["id"], "etcdctl-local", "endpoint", "health") is not None)
        return
    try:
        start_servers(demo, "alpha", {"after": host["id"]})
        assert demo.kubectl("alpha", "logs", "after") == "serving as after\n"
    finally:
        stop_servers(demo, "alpha")
