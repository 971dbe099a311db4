"""Gangs on loopback, on each minor. They are drills because the binaries have to be built."""

import re
import time

import pytest
from kubernetes.client import ApiException

from infra.plan import ports
from infra.protocol.gangs import BACKOFF_SECONDS, GANG_LABEL
from infra.release.support import SUPPORTED
from kubespoke.operations.clients.kubernetes import path
from tests.built import NEWEST, slow
from tests.component.gangs import gang_plane
from tests.component.loopback import request
from tests.waiting import eventually

# Well short of the 60 s after which the queue would wake a gang by itself.
WOKEN = 45


@pytest.fixture(scope="module", params=[NEWEST, *map(slow, (*SUPPORTED[:-1], "1.34.3", "1.33.4"))])
def running(request, account, tmp_path_factory):
    with gang_plane(account, tmp_path_factory.mktemp("gangs"), kubernetes=request.param) as plane:
        yield plane


@pytest.fixture
def plane(running):
    yield running
    running.clear()


def reasons(plane, gang):
    pods = plane.pods(labelSelector=f"{GANG_LABEL}={gang}")
    return [c.get("message", "") for pod in pods for c in pod["status"].get("conditions", ())]


def metric(plane, name, labels=".*"):
    url = f"https://{plane.api.host.address}:{ports.SCHEDULER}/metrics"
    if plane.plan.native_gangs and name.startswith("kubespoke_"):
        url = f"http://{plane.api.host.address}:{ports.GANG_METRICS}/metrics"
    found = re.search(rf"(?m)^{name}{{{labels}}} (\S+)$", request(url, tls=plane.cluster.tls())[1])
    return found and float(found[1])


def wait_until_refused(plane, gang, size):
    eventually(lambda: sum(map(bool, reasons(plane, gang))) == size)


def race(plane, size):
    """Two sets that each want all nodes, whose pods arrive in turns as they do on a busy API."""
    for name in "ab":
        plane.group(name, size)
        plane.stateful_set(name, 0)
    for replicas in (size // 2, size):
        for name in "ab":
            scale = {"metadata": {"name": name}, "spec": {"replicas": replicas}}
            plane.objects.call("PUT", path("statefulsets", "default", f"{name}/scale"), scale)
        eventually(lambda replicas=replicas: len(plane.pods()) == 2 * replicas, interval=0.05)


def one_then_the_other(plane, size):
    [first] = eventually(lambda: size in (bound := plane.bound()).values() and bound, seconds=WOKEN)
    [second] = set("ab") - {first}
    wait_until_refused(plane, second, size)
    assert plane.bound() == {first: size}
    plane.delete("statefulsets", first)
    eventually(lambda: plane.bound() == {second: size}, seconds=WOKEN)


def test_the_stock_scheduler_gives_two_whole_cluster_sets_a_part_each(plane):
    plane.nodes(8)
    with plane.stock_scheduler():
        race(plane, 8)
        eventually(lambda: sum(plane.bound().values()) == 8)
        eventually(lambda: sum(map(bool, reasons(plane, "a") + reasons(plane, "b"))) == 8)
        assert plane.bound().keys() == {"a", "b"}


@pytest.mark.parametrize("runs", [1, pytest.param(20, marks=pytest.mark.slow)])
def test_of_two_whole_cluster_gangs_one_is_bound_whole_and_then_the_other(plane, runs):
    plane.nodes(8)
    with plane.scheduler():
        for _ in range(runs):
            race(plane, 8)
            one_then_the_other(plane, 8)
            plane.clear()


def test_two_gangs_of_six_take_turns_on_eight_nodes(plane):
    plane.nodes(8)
    with plane.scheduler():
        race(plane, 6)
        one_then_the_other(plane, 6)


def test_a_gang_of_ten_on_nine_nodes_binds_none_and_starts_when_a_tenth_joins(plane):
    plane.nodes(9)
    with plane.scheduler():
        plane.gang("ten", 10)
        wait_until_refused(plane, "ten", 10)
        if not plane.plan.native_gangs:
            # A gang that merely timed out has no back-off, and takes the nodes again at once.
            eventually(lambda: "gets rejected" in str(reasons(plane, "ten")), seconds=WOKEN)
        plane.pod("lone", None)
        eventually(lambda: plane.get("pods", "lone")["spec"].get("nodeName"), seconds=WOKEN)
        plane.delete("pods", "lone")
        eventually(lambda: not plane.get("pods", "lone"))
        assert plane.bound() == {}
        plane.nodes(10)
        eventually(lambda: plane.bound() == {"ten": 10}, seconds=WOKEN)


@pytest.mark.slow
def test_gangs_that_cannot_fit_do_not_starve_one_that_can(plane):
    plane.nodes(3)
    with plane.scheduler():
        for name in "ab":
            plane.gang(name, 5)
            wait_until_refused(plane, name, 5)
        # It takes a small gang that comes just as the others' back-off ends, so several come.
        for _ in range(6):
            time.sleep(BACKOFF_SECONDS + 0.5)
            plane.gang("small", 1)
            eventually(lambda: plane.bound() == {"small": 1}, seconds=WOKEN)
            for kind in ("statefulsets", "podgroups"):
                plane.delete(kind, "small")
            eventually(lambda: not plane.bound())
        eventually(lambda: not any(pod["status"].get("nominatedNodeName") for pod in plane.pods()))


@pytest.mark.parametrize("size", [9, 8], ids=["in vain", "to fit"])
def test_a_gang_evicts_nobody(plane, size):
    plane.nodes(8)
    with plane.scheduler():
        plane.gang("small", 4, priorityClassName="low")
        eventually(lambda: plane.bound() == {"small": 4})
        before = [pod["metadata"]["uid"] for pod in plane.pods()]
        plane.gang("large", size, priorityClassName="high")
        wait_until_refused(plane, "large", size)
        small = plane.pods(labelSelector=f"{GANG_LABEL}=small")
        assert [pod["metadata"]["uid"] for pod in small] == before
        assert not any("deletionTimestamp" in pod["metadata"] for pod in small)
        assert plane.bound() == {"small": 4}

    with pytest.raises(ApiException, match="may not preempt"):
        plane.pod("p", "large", priorityClassName="system-cluster-critical")


def test_small_pods_are_packed_and_a_missing_group_holds_them_until_it_comes(plane):
    plane.nodes(8)
    one_gpu = [{"name": "c", "image": "i", "resources": {"limits": {"nvidia.com/gpu": 1}}}]
    with plane.scheduler():
        plane.stateful_set("early", 3, containers=one_gpu)
        eventually(lambda: len(plane.pods()) == 3)
        plane.pod("later", None)
        eventually(lambda: plane.get("pods", "later")["spec"].get("nodeName"), seconds=WOKEN)
        plane.delete("pods", "later")
        eventually(lambda: not plane.get("pods", "later"))
        assert plane.bound() == {}
        plane.group("early", 3)
        eventually(lambda: plane.bound() == {"early": 3}, seconds=WOKEN)
        assert len({pod["spec"]["nodeName"] for pod in plane.pods()}) == 1


def test_pods_wait_untried_while_their_gang_arrives_and_start_with_its_last(plane):
    plane.nodes(size := 40)
    plane.group("slow", size)
    with plane.scheduler():
        held = 0
        for number in range(size - 1):
            plane.pod(f"slow-{number}", "slow")
            held += metric(plane, "scheduler_pending_pods", 'queue="gated"') or 0
        assert held
        if not plane.plan.native_gangs:
            eventually(lambda: str(reasons(plane, "slow")).count("enough sibling") == size - 1)
        assert plane.bound() == {}
        plane.pod("slow-last", "slow")
        eventually(lambda: plane.bound() == {"slow": size}, seconds=WOKEN)


def test_a_gang_completes_when_the_leader_is_killed_half_way(plane):
    plane.nodes(16)
    with plane.scheduler(qps=3, burst=1) as leader:
        eventually(lambda: metric(plane, "leader_election_master_status") == 1)
        first = plane.leader()
        with plane.scheduler("--secure-port=10260"):
            standby = f"https://{plane.api.host.address}:10260/healthz"
            eventually(lambda: request(standby, tls=plane.cluster.tls())[0] == 200)
            plane.gang("half", 16)
            eventually(
                lambda: (metric(plane, "kubespoke_gang_bound_pods") or 0) >= 4, interval=0.05
            )
            assert metric(plane, "kubespoke_gang_pending_pods") > 0
            leader.kill()
            assert 4 <= plane.bound()["half"] < 16
            eventually(lambda: plane.bound() == {"half": 16}, seconds=WOKEN)
            assert plane.leader() != first
