"""Real kubelets and pods, in the fleet as it is deployed."""

import json
from ipaddress import ip_address, ip_network
from itertools import product

import pytest

from sandbox.network.addresses import METADATA
from tests.drills.pods import PORT, ready_nodes, start_servers, stop_servers, url
from tests.waiting import eventually


@pytest.fixture(scope="module")
def nodes(demo):
    first, second = demo.hosts(cluster="alpha", role="node")
    return {"one": first, "two": second}


@pytest.fixture(scope="module")
def pods(demo, nodes):
    """Their addresses. `one` and `two` are on alpha's two nodes, and `far` is in beta."""
    [far] = demo.hosts(cluster="beta", role="node")
    try:
        near = start_servers(demo, "alpha", {name: node["id"] for name, node in nodes.items()})
        yield near | start_servers(demo, "beta", {"far": far["id"]})
    finally:
        for cluster in ("alpha", "beta"):
            stop_servers(demo, cluster)


def in_pod(demo, name, script):
    return demo.kubectl("alpha", "exec", name, "--", "sh", "-c", script).strip()


def test_both_nodes_are_ready_under_their_instances_ids(demo, nodes):
    ready = ready_nodes(demo, "alpha")
    assert ready.keys() == {node["id"] for node in nodes.values()}
    for name, node in ready.items():
        assert node["metadata"]["labels"]["kubespoke.io/pool"] == "work"
        assert node["spec"]["providerID"] == f"aws:///us-east-1a/{name}"
        assert node["status"]["allocatable"]["pods"] == "13"


def test_a_pods_address_is_in_its_nodes_prefix(demo, nodes, pods):
    for name, node in nodes.items():
        own = [{"Name": "attachment.instance-id", "Values": [node["id"]]}]
        [found] = demo.aws("ec2", "describe_network_interfaces", Filters=own)["NetworkInterfaces"]
        [prefix] = found["Ipv4Prefixes"]
        assert ip_address(pods[name]) in ip_network(prefix["Ipv4Prefix"])


@pytest.mark.parametrize(("source", "target"), [("one", "two"), ("two", "one")])
def test_pods_on_different_nodes_see_each_others_true_address(demo, pods, source, target):
    assert in_pod(demo, source, f"wget -qO- {url(pods[target])}") == f"{target} {pods[source]}"


def test_a_cluster_ip_leads_to_its_pod_and_keeps_the_callers_address(demo, pods):
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "two", "labels": {"drill": "server"}},
        "spec": {"selector": {"name": "two"}, "ports": [{"port": PORT}]},
    }
    create = ("create", "--validate=false", "-f", "-", "-o=jsonpath={.spec.clusterIP}")
    address = demo.kubectl("alpha", *create, stdin=json.dumps(service))
    answer = eventually(lambda: in_pod(demo, "one", f"timeout 3 wget -qO- {url(address)}"))
    assert answer == f"two {pods['one']}"


def test_logs_are_read_through_the_api(demo, pods):
    assert demo.kubectl("alpha", "logs", "two") == "serving as two\n"


def test_the_researcher_reaches_a_pod_by_its_address(demo, pods):
    fetch = (
        "import sys, urllib.request as u; print(u.urlopen(sys.argv[1], None, 9).read().decode())"
    )
    for name, address in pods.items():
        server, caller = demo.operator("python", "-c", fetch, url(address)).split()
        assert server == name
        assert ip_address(caller) in ip_network("10.0.0.0/20")


def test_a_pod_reaches_nothing_in_beta_and_no_etcd_port(demo, pods):
    stores = [h for h in demo.hosts(cluster="alpha") if h["role"] in ("etcd", "events-etcd")]
    balancer = demo.kubectl("beta", "config", "view", "--minify", "-o=jsonpath={..server}")
    resolved = demo.operator("getent", "hosts", balancer.removeprefix("https://")).splitlines()
    beta = [host["address"] for host in demo.hosts(cluster="beta")]
    beta += [pods["far"], *(line.split()[0] for line in resolved)]
    closed = {
        *product(beta, (443, 2379, 6443, 8443, 9100, 9440, 10250, PORT)),
        *product((host["address"] for host in stores), (2379, 2380, 2381, 9440)),
    }
    # These show that the knocking works. The second is the API's own Service.
    control = {(pods["two"], PORT), ("172.20.0.1", 443)}
    knock = "(nc -w 3 {0} {1} -e true 2>/dev/null && echo {0} {1}) &"
    printed = in_pod(demo, "one", "".join(knock.format(*at) for at in closed | control) + "wait")
    assert {(line.split()[0], int(line.split()[1])) for line in printed.splitlines()} == control


def test_a_pod_gets_no_token_and_so_none_of_the_nodes_credentials(demo, nodes, pods):
    lifetime = "X-aws-ec2-metadata-token-ttl-seconds: 60"

    def ask(request):
        text = rf"{request} HTTP/1.0\r\n{lifetime}\r\n\r\n"
        return in_pod(demo, "one", f"printf '{text}' | timeout 3 nc {METADATA} 80 || true")

    assert " 401 " in ask("GET /latest/meta-data/iam/security-credentials/")
    assert ask("PUT /latest/api/token") == ""
    token = f"http://{METADATA}/latest/api/token"
    assert demo.on(nodes["one"]["id"], "curl", "-fsS", "-X", "PUT", "-H", lifetime, token)


def test_node_exporter_answers_on_the_nodes_address(demo, nodes):
    metrics = f"http://{nodes['one']['address']}:9100/metrics"
    assert "node_memory_MemTotal_bytes" in demo.on(nodes["two"]["id"], "curl", "-fsS", metrics)
