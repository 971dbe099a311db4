"""`kubespoke status` on a fleet that is well, and on one that is not."""

import pytest

from tests.drills.control_plane.test_healing import frozen
from tests.drills.control_plane.test_monitor import SMALL_LEVEL, writing
from tests.drills.pods import ready_nodes
from tests.drills.reports import await_finding, await_health, said, status
from tests.waiting import eventually


def test_a_healthy_cluster_shows_its_servers_members_rates_and_nodes(demo):
    servers = demo.settled("alpha")
    report = await_health(demo, "alpha")
    assert report["settled"], report["findings"]
    assert {(s["id"], s["ready"], s["behind"]) for s in report["servers"]} == {
        (server, True, False) for server in servers
    }
    assert {server["healer"]["state"] for server in report["servers"]} == {"watching"}
    main = report["stores"]["etcd"]
    assert main["leader"] in [member["name"] for member in main["members"]]
    assert main["size_bytes"] > 0
    assert report["rates"]["requests"] > 0
    assert report["pools"]["work"]["ready"] == 2


@pytest.mark.slow
def test_with_the_api_down_and_the_monitor_too_it_names_the_cause(demo):
    with frozen(demo, "demo-beta-etcd-0", "demo-beta-monitor"):
        report = await_finding(demo, "beta", "healing-held", "(etcd-down)")
    assert not report["healthy"]
    assert report["findings"][0]["code"] == "no-quorum"
    assert said(report, "member-down") == "etcd-0 is down: its host does not answer"
    assert said(report, "api-down")
    assert said(report, "monitor-down")
    assert report["stores"]["events-etcd"]["quorum"]
    demo.wait_until_serving("beta")
    demo.settled("beta")


@pytest.mark.slow
def test_an_instance_that_has_no_node_is_listed_with_the_reason(demo):
    node = demo.hosts(cluster="beta", role="node")[0]["id"]
    demo.on(node, "systemctl", "stop", "kubelet")
    try:
        demo.kubectl("beta", "delete", "node", node)
        [unjoined] = status(demo, "beta")["pools"]["work"]["not_joined"]
    finally:
        demo.on(node, "systemctl", "start", "kubelet")
    assert unjoined["id"] == node
    assert unjoined["reason"].startswith("kubelet is inactive")
    eventually(lambda: node in ready_nodes(demo, "beta"), interval=2)


@pytest.mark.slow
def test_429s_are_traced_to_their_level_and_client_and_pause_growth(demo):
    user = "system:serviceaccount:default:slow-writer"
    size = status(demo, "alpha")["pools"]["work"]["desired"]
    with writing(demo, SMALL_LEVEL, 18):
        await_finding(demo, "alpha", "throttling", user, "at priority level starved")
        grow = ("kubespoke", "scale", "alpha", "work", size + 1, "--patience", 0)
        assert f"429s, most of them to {user}" in demo.operator(*grow, succeeds=False)
    assert await_health(demo, "alpha")["pools"]["work"]["desired"] == size
