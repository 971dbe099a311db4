"""A cache on `beta`, followed from a real node."""

import json
import re
from datetime import UTC, datetime

import pytest
from ruamel.yaml import YAML

from infra.keys.joining import CACHE_NAME
from infra.keys.names import CAS, KUBERNETES_CA
from infra.plan.spec import REFERENCES_FILE
from infra.protocol.node import HEALTH_UNIT
from infra.release.downloads import unpack
from sandbox.toolchain.binaries import KUBECTL
from tests.drills.pods import ready_nodes
from tests.fleets import ROOT
from tests.waiting import eventually

pytestmark = pytest.mark.slow

IMAGE = "registry.example.com/kubectl:1"
RESOURCES = {"configmaps": ["default"]}


@pytest.fixture(scope="module")
def cached(demo):
    try:
        with demo.editing({"clusters.beta.cache": {"resources": RESOURCES, "replicas": 1}}):
            demo.up("beta")
            demo.up("beta.addons")
            yield demo
    finally:
        demo.up("beta.addons")
        demo.up("beta")
        replace_node(demo)


def replace_node(driver):
    """Only a new node takes up a new spec."""
    [old] = driver.hosts(cluster="beta", role="node")
    driver.run("fault", "kill", old["id"])
    [new] = eventually(
        lambda: ready_nodes(driver, "beta").keys() - {old["id"]}, seconds=300, interval=2
    )
    eventually(lambda: old["id"] not in driver.kubectl("beta", "get", "nodes"), seconds=300)
    return driver.hosts(id=new)[0]


def serving(driver, other_than=None):
    def replica():
        hosts = [h for h in driver.hosts(cluster="beta", role="cache") if h["id"] != other_than]
        assert hosts
        [host] = hosts
        driver.on(host["id"], "curl", "-fsS", f"http://{host['address']}:9441/readyz")
        return host["id"]

    return eventually(replica, seconds=240, interval=2)


def start_follower(driver):
    """A DaemonSet with the pod that the docs give, whose kubectl prints each value that it sees."""
    driver.run(
        "image", IMAGE, "--package=python3", f"--copy={unpack(KUBECTL)}/bin/kubectl:/kubectl"
    )
    snippets = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/cache.md").read_text())
    pod = YAML(typ="safe").load(snippets[1]) | {"terminationGracePeriodSeconds": 1}
    follow = "/kubectl get configmap shared -n default --watch '-o=jsonpath={.data.value}{\"\\n\"}'"
    command = ["sh", "-c", f"while true; do {follow}; sleep 2; done"]
    pod["containers"][0] |= {"image": IMAGE, "command": command}
    labels = {"app": "follower"}
    template = {"metadata": {"labels": labels}, "spec": pod | {"serviceAccountName": "follower"}}
    daemonset = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "follower"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }
    driver.kubectl("beta", "create", "serviceaccount", "follower")
    driver.kubectl("beta", "create", "-f", "-", stdin=json.dumps(daemonset))


def test_a_daemonset_follows_a_configmap_through_a_lost_replica_and_never_calls_the_api(cached):
    def announce(value):
        cached.kubectl(
            "beta", "patch", "cm", "shared", "-p", json.dumps({"data": {"value": value}})
        )
        logs = ("logs", "daemonset/follower")
        eventually(lambda: value in cached.kubectl("beta", *logs).split(), seconds=180, interval=2)

    first = serving(cached)
    cached.kubectl("beta", "create", "configmap", "shared")
    try:
        start_follower(cached)
        announce("first")
        announce("second")
        cached.run("fault", "kill", first)
        serving(cached, other_than=first)
        cached.kubectl("beta", "delete", "pods", "-l=app=follower")
        announce("third")
    finally:
        made = ("daemonset/follower", "serviceaccount/follower", "configmap/shared")
        cached.kubectl("beta", "delete", "--ignore-not-found", *made)
    [api] = cached.hosts(cluster="beta", role="api")
    audited = cached.on(api["id"], "cat", "/var/log/kubernetes/audit.log").splitlines()
    users = {json.loads(line)["user"].get("username", "") for line in audited[:-1]}
    assert f"kubespoke:cache:{first}" in users
    assert "system:serviceaccount:default:follower" not in users


def test_a_new_node_reads_through_the_cache_and_loses_nothing_when_that_freezes(cached):
    def reaches_the_node(service):
        cached.kubectl("beta", "create", "service", "clusterip", service, "--tcp=80")
        rules = ("nft", "list", "table", "ip", "kube-proxy")
        eventually(lambda: service in cached.on(node["id"], *rules), seconds=120, interval=2)

    def watches_on_the_api():
        """Of kube-proxy and the health daemon, since the old node went."""
        [api] = cached.hosts(cluster="beta", role="api")
        log = cached.on(api["id"], "cat", "/var/log/kubernetes/audit.log").splitlines()
        return [
            event["requestURI"]
            for event in map(json.loads, log[:-1])
            if event["verb"] == "watch"
            and event["userAgent"].startswith(("kube-proxy", HEALTH_UNIT))
            and event["requestReceivedTimestamp"] > since
        ]

    replica = serving(cached)
    since = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S}"
    node = replace_node(cached)
    try:
        reaches_the_node("through-the-cache")
        assert watches_on_the_api() == []
        cached.on(replica, "systemctl", "kill", "--signal=STOP", "kubespoke-cache")
        reaches_the_node("past-the-cache")
        assert watches_on_the_api()
    finally:
        cached.on(replica, "systemctl", "kill", "--signal=CONT", "kubespoke-cache", succeeds=None)
        services = ("through-the-cache", "past-the-cache")
        cached.kubectl("beta", "delete", "--ignore-not-found", "service", *services)


def assert_fresh(driver, value):
    """A node reads through the NLB what has just been written."""
    [node] = driver.hosts(cluster="beta", role="node")
    driver.kubectl("beta", "create", "configmap", value)
    pki, name = "/etc/kubespoke/pki", f"{CACHE_NAME}:8444"
    server = json.loads(driver.on(node["id"], "cat", REFERENCES_FILE))["balancer"]
    curl = (
        *("curl", "-fsS", "--max-time", "10", "--connect-to", f"{name}:{server}:8444"),
        *("--cacert", f"{pki}/trust-kubernetes.crt"),
        *("--cert", f"{pki}/kubelet.crt", "--key", f"{pki}/kubelet.key"),
        f"https://{name}/api/v1/namespaces/default/configmaps/{value}",
    )
    eventually(lambda: value in driver.on(node["id"], *curl), interval=2)
    driver.kubectl("beta", "delete", "configmap", value)


@pytest.mark.parametrize("ca", CAS)
def test_it_serves_fresh_data_after_the_rotation_of_each_ca(cached, ca):
    replica = serving(cached)
    for stage in ("trust", "use", "drop"):
        cached.operator("kubespoke", "certs", "rotate", "beta", ca, stage, "--yes")
        cached.operator("kubespoke", "kubeconfig", "beta", "--break-glass")
    assert_fresh(cached, f"after-{ca}")
    assert serving(cached) == replica
    cached.operator("kubespoke", "certs", "beta")
    if ca == KUBERNETES_CA:
        cached.up("beta.addons")


def test_a_dead_cache_makes_status_fail(cached):
    replica, status = serving(cached), ("kubespoke", "status", "beta", "--timeout=30")
    assert "CACHE REPLICA" in eventually(lambda: cached.operator(*status), seconds=240, interval=5)
    cached.on(replica, "systemctl", "stop", "kubespoke-cache")
    assert "kubespoke-cache is inactive" in cached.operator(*status, succeeds=False)
