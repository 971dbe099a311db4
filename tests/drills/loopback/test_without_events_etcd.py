"""An API server starts while the events etcd is down, and uses it once it is back."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.built import NEWEST, slow
from tests.component.loopback import request
from tests.waiting import eventually

DEFAULT = "/api/v1/namespaces/default"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
KEYS = ("get", "--prefix", "--keys-only", "/registry/events/")
OLDER = ("1.33.4", "1.34.3", "1.35.12", "1.36.8")


def kill(member):
    member.processes["etcd"].kill()
    member.processes["etcd"].wait()


@contextmanager
def refusing(members):
    for member in members:
        kill(member)
    yield
    for member in members:
        member.start("etcd")


@contextmanager
def hanging(members):
    for member in members:
        member.processes["etcd"].send_signal(signal.SIGSTOP)
    yield
    for member in members:
        member.processes["etcd"].send_signal(signal.SIGCONT)


def without_quorum(members):
    return refusing(members[1:])


@contextmanager
def restarted_without_quorum(members):
    """Such a member listens, but serves nobody."""
    with refusing(members[1:]):
        kill(members[0])
        members[0].start("etcd")
        yield


def events_cluster(new_cluster, version, count):
    cluster = new_cluster(etcd_members=1, events_etcd_members=count, kubernetes=version)
    main, *members = cluster.boot_etcd("etcd-0", *(f"events-etcd-{i}" for i in range(count)))
    for member in members:
        eventually(lambda member=member: member.etcdctl("endpoint", "health") is not None)
    return cluster, main, members


def post_event(cluster, server, name):
    event = {"metadata": {"name": name}, "involvedObject": {"namespace": "default"}}
    return cluster.api(server, f"{DEFAULT}/events", event)[0]


def await_controllers(cluster, server):
    def have_run():
        manager = server.processes.get("kube-controller-manager")
        if manager is None or manager.poll() is not None:  # as systemd would
            server.start("kube-controller-manager")
        return cluster.api(server, f"{DEFAULT}/serviceaccounts/default")[0] == 200

    eventually(have_run, seconds=120)


def endpoints(process):
    arguments = Path(f"/proc/{process.pid}/cmdline").read_text().split("\0")
    [override] = (each for each in arguments if each.startswith("--etcd-servers-overrides="))
    return override.partition("#")[2].split(";")


def children(process):
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [pid for task in tasks for pid in task.read_text().split()]


def has_ended(pid):
    try:
        return "zombie" in Path(f"/proc/{pid}/status").read_text()
    except FileNotFoundError:
        return True


@pytest.mark.parametrize("version", [*map(slow, OLDER), NEWEST])
@pytest.mark.parametrize(
    "outage", [refusing, *map(slow, (hanging, without_quorum, restarted_without_quorum))]
)
def test_a_server_starts_and_later_stores_events_without_a_restart(new_cluster, outage, version):
    count = 1 if outage in (refusing, hanging) else 3
    cluster, main, members = events_cluster(new_cluster, version, count)
    with closing(cluster), ThreadPoolExecutor() as pool:
        server = cluster.machine("api")
        with outage(members):
            server.boot_api("kube-scheduler")
            await_controllers(cluster, server)
            eventually(lambda: cluster.api(server, f"{LEASES}/kube-scheduler")[0] == 200)
            pod = {"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
            assert cluster.api(server, f"{DEFAULT}/pods", pod)[0] == 201
            assert server.probe() == 200
            waiting = count == 1 and pool.submit(post_event, cluster, server, "during")

        if waiting:
            assert waiting.result() == 201
        for member in members:
            eventually(lambda member=member: member.etcdctl(*KEYS) is not None)
        names = [f"after-{i}" for i in range(20)]
        assert {post_event(cluster, server, name) for name in names} == {201}
        stored = {key.rpartition("/")[2] for key in members[0].etcdctl(*KEYS).split()}
        assert stored >= set(names)
        assert main.etcdctl(*KEYS).split() == []

        process = server.processes["kube-apiserver"]
        assert process.poll() is None
        tls = cluster.tls("events-etcd-ca", "etcd-ca")
        assert {request(f"{url}/health", tls=tls)[0] for url in endpoints(process)} == {200}
        [fallback] = children(process)
        process.kill()
        eventually(lambda: has_ended(fallback))


@pytest.mark.slow
@pytest.mark.parametrize("outage", [refusing, hanging, without_quorum])
def test_a_controller_manager_takes_over_beside_a_server_that_ran_before(new_cluster, outage):
    cluster, _, members = events_cluster(new_cluster, NEWEST, 3)
    with closing(cluster):
        server = cluster.machine("api")
        server.boot_api()
        assert post_event(cluster, server, "before") == 201
        with outage(members):
            eventually(lambda: "the events etcd is down" in server.journal("kube-apiserver"))
            await_controllers(cluster, server)
        eventually(lambda: post_event(cluster, server, "after") in (201, 409))


@pytest.mark.slow
def test_a_draining_server_keeps_its_fallback(new_cluster):
    cluster, _, _ = events_cluster(new_cluster, NEWEST, 1)
    with closing(cluster):
        server = cluster.machine("api")
        server.boot_api()
        process = server.processes["kube-apiserver"]
        [fallback] = children(process)
        for pid in (process.pid, int(fallback)):
            os.kill(pid, signal.SIGTERM)
        eventually(lambda: server.probe() == 503)
        tls = cluster.tls("events-etcd-ca", "etcd-ca")
        assert request(f"{endpoints(process)[-1]}/health", tls=tls)[0] == 200
