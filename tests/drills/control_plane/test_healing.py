"""Broken API hosts are replaced by nobody's hand, and sound ones never for etcd's sake."""

import json
import time
from contextlib import contextmanager

import pytest

from infra.plan.timers import TIMERS
from tests.drills.alerts import alerting, firing
from tests.drills.traffic import steady_client
from tests.waiting import eventually

THRESHOLD = TIMERS["fast"].heal_threshold


def api_hosts(demo, cluster="alpha"):
    return demo.hosts(cluster=cluster, role="api")


def verdicts(demo, host):
    """What a host's healer has said, read as an operator would."""
    logs = demo.operator("kubespoke", "logs", host, "-u", "kubespoke-healer", "--json")
    lines = [entry["message"] for entry in json.loads(logs)["journal"]]
    said = [json.loads(line) for line in lines if line.startswith("{")]
    return [(each["state"], each["reason"], each["host"]) for each in said]


@contextmanager
def frozen(demo, *hosts):
    for host in hosts:
        demo.run("fault", "freeze", host)
    try:
        yield
    finally:
        for host in hosts:
            demo.run("fault", "thaw", host)


def assert_left_alone(demo, cluster, hosts, seconds):
    expected = dict.fromkeys(hosts, ("InService", "Healthy"))
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        listed = demo.group(cluster)["Instances"]
        assert {
            h["InstanceId"]: (h["LifecycleState"], h["HealthStatus"]) for h in listed
        } == expected
        time.sleep(2)


@pytest.mark.slow
def test_a_killed_server_restarts_on_the_same_host(demo):
    before = demo.settled("alpha")
    host = min(before)
    with steady_client(demo, "alpha") as traffic:
        demo.on(host, "systemctl", "kill", "--signal=KILL", "kube-apiserver")
        traffic.wait_until_served_by(api_hosts(demo))
    assert (
        demo.on(host, "systemctl", "show", "--value", "-p", "NRestarts", "kube-apiserver") != "0\n"
    )
    assert demo.settled("alpha") == before


def test_a_host_that_stays_unready_is_replaced_at_a_peers_word_and_no_request_fails(demo):
    broken, *peers = demo.settled("alpha")
    with steady_client(demo, "alpha") as traffic:
        demo.on(broken, "systemctl", "stop", "--no-block", "kube-apiserver")
        assert demo.settled("alpha", without=[broken]) > set(peers)
        traffic.wait_until_served_by(api_hosts(demo))
    assert traffic.failures() == []
    assert any(("replacing", "unready", broken) in verdicts(demo, peer) for peer in peers)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_lost_or_frozen_host_is_replaced(demo, fault):
    broken, *peers = demo.settled("alpha")
    with steady_client(demo, "alpha") as traffic:
        demo.run("fault", fault, broken)
        assert demo.settled("alpha", without=[broken]) > set(peers)
        traffic.wait_until_served_by(api_hosts(demo))


@pytest.mark.slow
def test_a_group_of_one_heals_itself(demo):
    [broken] = demo.settled("beta")
    with steady_client(demo, "beta") as traffic:
        demo.on(broken, "systemctl", "stop", "--no-block", "kube-apiserver")
        demo.settled("beta", without=[broken])
        traffic.wait_until_served_by(api_hosts(demo, "beta"))


@pytest.mark.slow
def test_with_the_events_etcd_down_pods_are_created_only_its_alert_fires_and_hosts_heal(demo):
    before = demo.settled("alpha")
    broken, *peers = before
    with steady_client(demo, "alpha") as traffic:
        with (
            alerting(demo, "alpha", "EventsEtcdDown") as fires_alone,
            frozen(demo, "demo-alpha-events-etcd-0"),
        ):
            # Scheduling it makes Events. Their requests take a while to time out, and then count.
            demo.kubectl("alpha", "run", "without-events", "--image=none")
            assert_left_alone(demo, "alpha", before, 2 * THRESHOLD)
            fires_alone()
            demo.on(broken, "systemctl", "stop", "--no-block", "kube-apiserver")
            healed = demo.settled("alpha", without=[broken])
            assert healed > set(peers)
            traffic.wait_until_served_by(api_hosts(demo))
            demo.kubectl("alpha", "delete", "pod", "without-events", "--wait=false")
        traffic.wait_until_served_by(api_hosts(demo))
    assert traffic.failures() == []
    assert demo.settled("alpha") == healed


@pytest.mark.slow
def test_the_only_host_is_replaced_without_the_events_etcd_and_uses_it_once_it_is_back(demo):
    [lost] = demo.settled("beta")
    with frozen(demo, "demo-beta-events-etcd-0"):
        demo.run("fault", "kill", lost)
        [successor] = demo.settled("beta", without=[lost])
        # Only a running controller manager gives a deleted default ServiceAccount back.
        eventually(lambda: demo.kubectl("beta", "delete", "serviceaccount", "default"))
        eventually(lambda: demo.kubectl("beta", "get", "serviceaccount", "default"), seconds=120)
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "back"}}
    stdin = json.dumps(event | {"involvedObject": {"namespace": "default"}})
    demo.kubectl("beta", "create", "-f", "-", stdin=stdin)
    keys = ("etcdctl-local", "get", "--keys-only", "/registry/events/default/back")
    assert demo.on("demo-beta-events-etcd-0", *keys).strip()
    assert not demo.on("demo-beta-etcd-0", *keys).strip()
    restarts = ("systemctl", "show", "--value", "-p", "NRestarts", "kube-apiserver")
    assert demo.on(successor, *restarts) == "0\n"


@pytest.mark.slow
@pytest.mark.parametrize(("cluster", "members"), [("alpha", (0, 1)), ("beta", (0,))])
def test_etcd_without_quorum_costs_no_api_host_and_all_recover(demo, cluster, members):
    before = demo.settled(cluster)
    with steady_client(demo, cluster) as traffic:
        with frozen(demo, *(f"demo-{cluster}-etcd-{member}" for member in members)):
            assert_left_alone(demo, cluster, before, 3 * THRESHOLD)
            assert {verdicts(demo, host)[-1] for host in before} == {("held", "etcd-down", None)}
            eventually(traffic.failures)
            assert {("EtcdNoLeader", None), ("ApiDown", None)} <= firing(demo, cluster)
        traffic.wait_until_served_by(api_hosts(demo, cluster))
    assert demo.settled(cluster) == before


@pytest.mark.slow
def test_a_new_host_waits_for_etcd_beyond_its_launch_timeout(demo):
    def waiting():
        listed = demo.group("beta")["Instances"]
        return [host["InstanceId"] for host in listed if host["LifecycleState"] == "Pending:Wait"]

    [lost] = demo.settled("beta")
    with frozen(demo, "demo-beta-etcd-0"):
        demo.run("fault", "kill", lost)
        [successor] = eventually(waiting, interval=1)
        time.sleep(TIMERS["fast"].launch_timeout + 10)
        assert waiting() == [successor]
        assert verdicts(demo, successor)[-1] == ("extending", "etcd-down", successor)
    assert demo.settled("beta") == {successor}
