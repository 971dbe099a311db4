"""A node's daemons and its relay, on a cache that dies, freezes or loses the API."""

import asyncio
import json
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from agent.kubernetes import NODES, Copies, named
from agent.node.api import connect_by
from benchmarks.node_health import node_kubeconfig
from control_plane.daemons import Cache
from infra.keys.joining import KUBE_PROXY_USER
from infra.plan import ports
from infra.protocol.cache import NODES_PREFIX
from infra.protocol.gangs import JOB_LABEL
from sandbox.processes import python
from sandbox.waiting import until
from tests.component.cache import Rig
from tests.waiting import eventually

KUBELET = ("system:node:n1", "system:nodes")
MAPS = "/api/v1/namespaces/default/configmaps"
SERVICES = "/api/v1/namespaces/default/services"


@pytest.fixture(scope="module")
def rig(new_cluster):
    rig = Rig(new_cluster(etcd_members=1), {}, gang_scheduling=True)
    rig.write("POST", NODES, {"metadata": {"name": "n1"}})
    return rig


@pytest.fixture
def cache(rig):
    replica = rig.cluster.boot_cache(rig.api, watchers=10)
    yield replica
    replica.stop()


def test_what_nodes_follow_is_served_to_no_pod_and_of_config_maps_only_signals(rig, cache):
    for name in ("llm.log-1.1", "llm.signal"):
        rig.write("POST", MAPS, {"metadata": {"name": name, "labels": {JOB_LABEL: "llm"}}})
    listed = eventually(lambda: rig.ask(cache, NODES_PREFIX + MAPS)[1]["items"])
    assert [each["metadata"]["name"] for each in listed] == ["llm.signal"]

    pod = {"tls": rig.cluster.tls(signer=None), "headers": {"Authorization": "Bearer any"}}
    assert rig.ask(cache, NODES_PREFIX + NODES, **pod)[0] == 403
    assert rig.ask(cache, NODES_PREFIX + NODES, tls=rig.signed("someone", "vision"))[0] == 403
    assert rig.ask(cache, NODES)[0] == 404


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_daemon_watches_the_cache_and_misses_no_change_when_that_fails(
    rig, cache, fault, tmp_path
):
    kubeconfig = node_kubeconfig(rig.api, rig.cluster, tmp_path, *KUBELET, cache=cache)
    seen, errors = [], []
    own = Copies(lambda node: node["metadata"]["labels"], lambda name: seen.append(own.items[name]))

    def label(step):
        rig.write("PATCH", f"{NODES}/n1", {"metadata": {"labels": {"step": step}}})

    async def has(condition):
        return condition()

    async def follow():
        async with connect_by(kubeconfig, "test") as api:
            following = asyncio.create_task(api.follow(NODES, named("n1"), own, errors.append))
            await until("its watch", lambda: has(lambda: rig.metric(cache, "readers") == 1), 60)
            label("1")
            cache.processes[Cache.name].send_signal(fault)
            label("2")
            label("3")
            await until("the last change", lambda: has(lambda: {"step": "3"} in seen), 60)
            following.cancel()

    label("0")
    asyncio.run(follow())
    assert ([each["step"] for each in seen], errors) == (["0", "1", "2", "3"], [])


@contextmanager
def relay(rig, cache, root):
    """On the replica's address, whose certificate it borrows."""
    kubeconfig = node_kubeconfig(rig.api, rig.cluster, root, KUBE_PROXY_USER, cache=cache)
    own = cache.host.spec.units[Cache.name].flags
    flags = {key: cache.localize(own[key]) for key in ("certificate", "key", "trust")}
    flags |= {"address": cache.host.address, "port": ports.RELAY, "kubeconfig": kubeconfig}
    argv = python("agent.node.relay", *(f"--{key}={value}" for key, value in flags.items()))
    with subprocess.Popen(argv) as process:
        try:
            yield SimpleNamespace(address=f"{cache.host.address}:{ports.RELAY}")
        finally:
            process.kill()


def test_kube_proxy_reads_the_cache_writes_to_the_api_and_outlasts_the_cache(rig, cache, tmp_path):
    def create(name):
        rig.write("POST", SERVICES, {"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}})

    proxy, everywhere = {"tls": rig.signed(KUBE_PROXY_USER)}, "/api/v1/services"
    with relay(rig, cache, tmp_path) as local:
        listed = eventually(lambda: rig.ask(local, everywhere, **proxy)[1])
        about = {"kind": "Node", "name": "n1"}
        event = {"metadata": {"name": "starting"}, "involvedObject": about}
        events = "/api/v1/namespaces/default/events"
        assert rig.ask(local, events, method="POST", body=event, **proxy)[0] == 201
        status, refusal = rig.ask(local, "/api/v1/secrets", **proxy)
        assert (status, refusal["reason"]) == (403, "Forbidden")
        with rig.open(local, everywhere, tls=rig.signed("someone", "vision")) as other:
            assert other.status == 403

        since = {"watch": "true", "resourceVersion": listed["metadata"]["resourceVersion"]}
        with rig.open(local, everywhere, **since, **proxy) as watch:
            create("before")
            heard = json.loads(watch.readline())["object"]["metadata"]
            assert (heard["name"], rig.metric(cache, "readers")) == ("before", 1)
            cache.stop()
            create("meanwhile")
            assert watch.read().strip() == b""
        since["resourceVersion"] = heard["resourceVersion"]
        with rig.open(local, everywhere, **since, **proxy) as watch:
            assert json.loads(watch.readline())["object"]["metadata"]["name"] == "meanwhile"


def test_an_idle_watch_gets_heartbeats_and_a_stale_cache_turns_nodes_away(rig, cache):
    version = rig.ask(rig.api, NODES)[1]["metadata"]["resourceVersion"]
    with rig.open(cache, NODES_PREFIX + NODES, watch="true", resourceVersion=version) as watch:
        assert watch.read(1) == b" "
    rig.api.stop()
    eventually(lambda: rig.ask(cache, NODES_PREFIX + NODES)[0] == 503)
    assert rig.health(cache, "/readyz")[0] == 200
