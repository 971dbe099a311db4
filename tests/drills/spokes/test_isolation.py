"""Real packets, in the fleet as it is deployed."""

import subprocess
from itertools import product

import pytest

from tests.waiting import eventually


@pytest.fixture(scope="module")
def ports(demo):
    """Every port that a host listens on beyond loopback, the NLB's, and one that is shut."""
    found = {22, 443}
    for host in {host["role"]: host["id"] for host in demo.hosts(cluster="alpha")}.values():
        sockets = [line.split()[3] for line in demo.on(host, "ss", "-Hltn").splitlines()]
        found |= {int(each.rpartition(":")[2]) for each in sockets if not each.startswith("127.")}
    assert found > {2379, 6443, 9090, 9440, 10250}
    return found


def interfaces(demo, vpc_name):
    [vpc] = demo.tagged("vpcs", Name=vpc_name)
    in_vpc = [{"Name": "vpc-id", "Values": [vpc["VpcId"]]}]
    return demo.aws("ec2", "describe_network_interfaces", Filters=in_vpc)["NetworkInterfaces"]


def addresses(demo, cluster):
    """Its hosts', and its load balancer's."""
    found = interfaces(demo, f"demo-{cluster}-vpc")
    balancer = [each["PrivateIpAddress"] for each in found if each["Description"].startswith("ELB")]
    assert len(balancer) == 3
    return [host["address"] for host in demo.hosts(cluster=cluster)], balancer


@pytest.mark.parametrize("cluster", ["alpha", "beta"])
def test_from_the_vpn_only_the_nlb_agents_the_monitor_and_nodes_answer(demo, ports, cluster):
    hosts, balancer = addresses(demo, cluster)
    reached = demo.reached(None, product([*hosts, *balancer], ports))
    nodes = product((host["address"] for host in demo.hosts(cluster=cluster, role="node")), ports)
    [monitor] = demo.hosts(cluster=cluster, role="monitor")
    opened = {*product(hosts, [9440]), *product(balancer, [443, 8443]), (monitor["address"], 9090)}
    assert reached == {*opened, *nodes}


@pytest.mark.parametrize(
    ("source", "target"), [pytest.param("alpha", "beta", marks=pytest.mark.slow), ("beta", "alpha")]
)
def test_no_host_reaches_the_other_cluster_or_the_hub(demo, ports, source, target):
    hosts, balancer = addresses(demo, target)
    hub = [each["PrivateIpAddress"] for each in interfaces(demo, "demo-hub-vpc")]
    [etcd] = demo.hosts(name=f"demo-{source}-etcd-0")
    # Something that does answer, to show that the knocking works.
    own = {"api": {2379}, "etcd": {2380}, "events-etcd": set()}
    for host in demo.hosts(cluster=source):
        others = product([*hosts, *balancer, *hub], ports)
        control = set(product([etcd["address"]], own.get(host["role"], ())))
        assert demo.reached(host["id"], [*others, *control]) == control


def test_verify_proves_the_same(demo):
    report = demo.verify()
    assert report["matrix"] == {"alpha": {"beta": "isolated"}, "beta": {"alpha": "isolated"}}
    for standing in report["clusters"].values():
        assert [standing[key] for key in ("api", "etcd", "into_hub")] == [
            "reachable",
            "closed",
            "closed",
        ]
    assert report["ok"]


@pytest.mark.slow
def test_a_cluster_comes_and_goes_without_touching_the_others_or_cutting_a_watch(demo):
    stacks = ("hub", "alpha", "beta")
    before = [demo.resources(stack) for stack in stacks]
    # --raw does not reconnect, so a cut would end it.
    path = "/api/v1/namespaces/default/configmaps?watch=1&timeoutSeconds=900"
    watched = demo.directory / "watched"
    with watched.open("w") as output:
        watch = demo.start(
            "exec",
            "--",
            "kubectl",
            "--context=alpha",
            "get",
            "--raw",
            path,
            stdout=output,
            stderr=subprocess.STDOUT,
        )

    def others_are_untouched(mark):
        for stack in stacks:
            demo.operator("pulumi", "preview", "-s", stack, "--refresh", "--expect-no-changes")
        demo.kubectl("alpha", "create", "configmap", mark)
        eventually(lambda: mark in watched.read_text())

    sizes = {"api_servers": 1, "etcd_members": 1, "events_etcd_members": 1}
    gamma = {"cidr": "10.66.0.0/16", "max_nodes": 10, "control_plane": sizes}
    try:
        eventually(lambda: "kube-root-ca.crt" in watched.read_text())
        with demo.editing({"clusters.gamma": gamma}):
            demo.operator("pulumi", "stack", "init", "gamma")
            demo.up("gamma")
            others_are_untouched("after-adding")
            demo.operator("kubespoke", "kubeconfig", "gamma", "--break-glass")
            demo.wait_until_serving("gamma")
            assert demo.verify()["matrix"]["gamma"] == {"alpha": "isolated", "beta": "isolated"}
            demo.operator("pulumi", "state", "unprotect", "--all", "--yes", "-s", "gamma")
            demo.operator("pulumi", "destroy", "-s", "gamma", "--yes", "--skip-preview")
        others_are_untouched("after-destroying")
        assert watch.poll() is None
    finally:
        watch.terminate()
        watch.wait()
    assert [demo.resources(stack) for stack in stacks] == before
    eventually(lambda: demo.hosts(cluster="gamma") == [], seconds=180, interval=1)
