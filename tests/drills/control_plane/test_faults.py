"""Hosts that boot twice, reboot or are lost."""

import pytest

from tests.drills.alerts import alerting, query
from tests.waiting import eventually


def store(demo, cluster, name):
    command = (
        "create",
        "configmap",
        name,
        "--from-literal=value=kept",
        "--dry-run=client",
        "-o=json",
    )
    manifest = demo.kubectl(cluster, *command)
    eventually(lambda: demo.kubectl(cluster, "apply", "-f", "-", stdin=manifest), interval=1)


def stored(demo, cluster, name):
    command = ("get", "configmap", name, "-o=jsonpath={.data.value}")
    return eventually(lambda: demo.kubectl(cluster, *command), seconds=120, interval=1)


@pytest.mark.parametrize(("role", "unit"), [("api", "kube-apiserver"), ("etcd", "etcd")])
def test_running_the_agent_again_restarts_nothing(demo, role, unit):
    [host] = demo.hosts(cluster="beta", role=role)
    invocation = ("systemctl", "show", "--value", "-p", "InvocationID", unit)
    before = demo.on(host["id"], *invocation)
    demo.on(host["id"], "systemctl", "restart", "kubespoke-boot")
    assert demo.on(host["id"], *invocation) == before != "\n"


@pytest.mark.slow
def test_a_whole_cluster_comes_back_from_a_reboot_with_its_data(demo):
    store(demo, "beta", "before-reboot")
    hosts = demo.hosts(cluster="beta")
    assert {host["role"] for host in hosts} == {"api", "etcd", "events-etcd", "monitor", "node"}
    for host in hosts:
        demo.run("fault", "reboot", host["id"])
    demo.wait_until_serving("beta")
    assert stored(demo, "beta", "before-reboot") == "kept"
    demo.settled("beta")
    assert demo.hosts(cluster="beta") == hosts
    eventually(lambda: query(demo, "beta", 'up{job="api"} == 1'), interval=3)


@pytest.mark.slow
def test_data_survives_the_loss_of_a_member_and_a_new_host_takes_up_its_volume(demo):
    store(demo, "alpha", "before-loss")
    with alerting(demo, "alpha", "EtcdMemberDown", "etcd-1") as fires_alone:
        demo.run("fault", "kill", "demo-alpha-etcd-1")
        assert stored(demo, "alpha", "before-loss") == "kept"
        store(demo, "alpha", "during-loss")
        fires_alone()
        assert len(demo.tagged("instances", cluster="alpha", role="etcd")) == 2

        demo.up("alpha", "--refresh")
        demo.wait_until_booted("demo-alpha-etcd-1")
    own_copy = ("get", "/registry/configmaps/default/during-loss", "--consistency=s")
    eventually(lambda: "kept" in demo.on("demo-alpha-etcd-1", "etcdctl-local", *own_copy))
    assert demo.on("demo-alpha-etcd-1", "etcdctl-local", "member", "list").count("started") == 3


@pytest.mark.slow
def test_a_wiped_member_founds_nothing_and_an_added_one_idles(empty):
    with empty.editing({"clusters.alpha": None}):
        empty.run("up", "-f", empty.fleet)
    empty.run("fault", "wipe", "demo-beta-etcd-0")
    with empty.editing(
        {"clusters.alpha": None, "clusters.beta.control_plane.events_etcd_members": 3}
    ):
        empty.up("beta")

    reasons = {"etcd-0": "has held data before", "events-etcd-2": "was bootstrapped without"}
    for member, reason in reasons.items():
        host = f"demo-beta-{member}"
        empty.wait_until_booted(host)
        assert reason in empty.on(host, "journalctl", "-u", "kubespoke-boot")
        assert empty.on(host, "systemctl", "is-active", "etcd", succeeds=False) == "inactive\n"
    members = empty.on("demo-beta-events-etcd-0", "etcdctl-local", "member", "list")
    assert len(members.splitlines()) == 1
