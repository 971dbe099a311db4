"""`kubespoke scale`, with a real API server and the emulator's Auto Scaling. Tests play kubelet."""

import asyncio
import json
import secrets
import signal
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from agent.api.issuer.reaper import lift_lapsed
from agent.kubernetes import cluster_api
from infra.errors import BadInputError, KubespokeError
from infra.plan.names import POOL_LABEL
from infra.protocol import removal
from infra.protocol.pools import CORDON_LABEL
from kubespoke.cli.scale import scale
from kubespoke.operations.clients.kubernetes import api_through
from kubespoke.operations.pools import nodes as node_api
from kubespoke.operations.pools.scaler import Scaler
from tests.component.addons import access_to
from tests.component.groups import Group
from tests.waiting import eventually


@pytest.fixture(scope="module")
def api(new_cluster):
    cluster = new_cluster(etcd_members=1)
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    (server := cluster.machine("api")).boot_api()
    tls = cluster.tls()

    def call(path, body=None):
        status, content = cluster.api(server, path, body, tls=tls)
        assert status < 300, content
        return json.loads(content)

    for namespace in ("default", "kube-system"):
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        eventually(lambda accounts=accounts: call(accounts, {"metadata": {"name": "default"}}))
    return SimpleNamespace(cluster=cluster, server=server, call=call)


class Pool(Group):
    def __init__(self, api, pool, size):
        cluster, self.api, self.pool, self.said = api.cluster, api, pool, []
        super().__init__(cluster, cluster.plan.names.pool_group(pool), "node", size)
        scaler = Scaler.of(cluster.account, cluster.plan, pool, self.said.append, step=2)
        self.scaler = replace(scaler, throttling=lambda: None)

    def nodes(self):
        listed = self.api.call(f"/api/v1/nodes?labelSelector={POOL_LABEL}%3D{self.pool}")["items"]
        return {node["metadata"]["name"]: node for node in listed}

    def join(self, labels=None, kubelet="v1.34.3", **spec):
        """Gives all of its instances."""
        for name in set(self.at_rest()) - set(self.nodes()):
            about = {"name": name, "labels": {POOL_LABEL: self.pool} | (labels or {})}
            status = {"conditions": [{"type": "Ready", "status": "True"}]}
            status["nodeInfo"] = {"kubeletVersion": kubelet}
            self.api.call("/api/v1/nodes", {"metadata": about, "spec": spec, "status": status})
        return self.ids()

    def cordoned(self):
        nodes = self.nodes()
        return [name for name in self.at_rest() if nodes[name]["spec"].get("unschedulable")]

    def run(self, node, namespace="default", owner=None, labels=None):
        owners = (
            [{"apiVersion": "apps/v1", "kind": owner, "name": "o", "uid": "u"}] if owner else []
        )
        about = {"generateName": "p-", "ownerReferences": owners, "labels": labels}
        spec = {"containers": [{"name": "c", "image": "i"}], "terminationGracePeriodSeconds": 0}
        pod = {"metadata": about, "spec": spec | {"nodeName": node}}
        return self.api.call(f"/api/v1/namespaces/{namespace}/pods", pod)["metadata"]["name"]

    def pods(self):
        return {pod["metadata"]["name"] for pod in self.api.call("/api/v1/pods")["items"]}

    def finish(self, goal):
        eventually(lambda: goal().state == "done", interval=0.01, seconds=30)


@pytest.fixture
def new_pool(api, monkeypatch):
    access = access_to(api.cluster, api.server)
    monkeypatch.setattr(node_api, "operator_api", lambda account, names: api_through(access))
    monkeypatch.setattr(removal, "SETTLE_SECONDS", 0)
    return lambda size, pool=None: Pool(api, pool or f"p{secrets.token_hex(3)}", size)


def after_cordoning(monkeypatch, act):
    acts = [act]
    clock = SimpleNamespace(**vars(time) | {"sleep": lambda _: acts and acts.pop()()})
    monkeypatch.setattr(removal, "time", clock)
    return clock


def never(pods):
    pytest.fail(f"it asked about {pods}")


def test_growth_waits_for_each_step_to_join_and_pauses_for_429s(new_pool):
    pool = new_pool(0)
    with pytest.raises(BadInputError, match="takes 0 to 8 nodes until"):
        pool.scaler.towards(9, never)
    goal = pool.scaler.towards(5, never)
    assert [goal().state, goal().state, pool.desired] == ["waiting", "stalled", 2]
    pool.join()
    pool.scaler.throttling = lambda: "429s"
    assert goal().message.endswith("2 of 2 nodes ready, paused: 429s")
    pool.scaler.throttling = lambda: None
    for size in (4, 5):
        assert (goal().state, pool.desired) == ("waiting", size)
        pool.join()
    assert goal().state == "done"


def test_shrinking_takes_idle_nodes_unasked_and_ends_a_pod_only_by_consent(new_pool):
    pool = new_pool(4)
    busier, busy, with_dns, with_daemon = pool.join()
    kept, doomed = {pool.run(busier), pool.run(busier)}, pool.run(busy)
    dns = pool.run(with_dns, "kube-system", "ReplicaSet")
    pool.run(with_daemon, owner="DaemonSet")

    asked = []
    with pytest.raises(KubespokeError, match="stays at 2 nodes"):
        pool.finish(pool.scaler.towards(1, asked.extend))
    assert [pod.name for pod in asked] == [doomed]
    assert (pool.at_rest(), pool.cordoned()) == ([busier, busy], [])
    assert pool.pods() & {dns, doomed} == {doomed}

    pool.finish(pool.scaler.towards(1, lambda pods: True))
    assert pool.at_rest() == [busier]
    assert pool.pods() & {doomed, *kept} == kept


def test_a_node_that_gets_a_pod_at_the_last_moment_stays_and_another_goes(new_pool, monkeypatch):
    pool = new_pool(2)
    first, _ = pool.join()

    def schedule():
        assert pool.cordoned() == [first]
        pool.run(first, labels={"pod-template-generation": "1"})  # which hides it from a first pass

    after_cordoning(monkeypatch, schedule)
    pool.finish(pool.scaler.towards(1, never))
    assert (pool.at_rest(), pool.cordoned()) == ([first], [])


def held_by_a_budget(pool):
    """An add-on's pod on the pool's one node."""
    [node] = pool.join()
    pod = pool.run(node, "kube-system", "ReplicaSet", {"app": pool.pool})
    with pool.scaler.connect() as reached:  # a budget does not hold a pod that is pending
        running = {"status": {"phase": "Running"}}
        reached._api.call("PATCH", f"/api/v1/namespaces/kube-system/pods/{pod}/status", running)
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": pool.pool}}}
    budgets = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets"
    pool.api.call(budgets, {"metadata": {"name": pool.pool}, "spec": spec})
    return pod


def test_an_add_on_that_its_budget_holds_is_asked_about(new_pool, monkeypatch):
    pod = held_by_a_budget(pool := new_pool(1))
    monkeypatch.setattr(removal, "DRAIN_SECONDS", 0.3)
    with pytest.raises(KubespokeError, match="stays at 1 nodes"):
        pool.finish(pool.scaler.towards(0, lambda pods: False))
    assert (pod in pool.pods(), pool.cordoned()) == (True, [])


def test_a_budget_holds_up_a_refresh_unless_the_cluster_has_no_other_node(new_pool, monkeypatch):
    monkeypatch.setattr(removal, "DRAIN_SECONDS", 0.3)
    held_by_a_budget(pool := new_pool(1))
    before = pool.ids()
    new_pool(1).join()
    pool.new_template()
    assert [pool.scaler.refresh().state for _ in range(2)] == ["waiting", "busy"]
    with pool.scaler.connect() as reached:
        reached._api.raw("DELETE", "/api/v1/nodes", labelSelector=f"{POOL_LABEL}!={pool.pool}")
    assert pool.scaler.refresh().state == "acted"
    assert pool.join() != before


def test_a_refresh_proves_the_template_on_one_node_and_waits_for_busy_ones(new_pool):
    pool = new_pool(4)
    busy, *idle = pool.join()
    job = pool.run(busy)
    pool.new_template()
    assert [pool.scaler.refresh().state for _ in range(2)] == ["acted", "stalled"]
    assert len(set(pool.join()) & set(idle)) == 2
    assert pool.scaler.refresh().state == "acted"
    assert set(pool.join()) & {busy, *idle} == {busy}
    assert pool.scaler.refresh().state == "busy"

    with pool.scaler.connect() as reached:
        done = {"status": {"phase": "Succeeded"}}
        reached._api.call("PATCH", f"/api/v1/namespaces/default/pods/{job}/status", done)
    eventually(lambda: pool.scaler.refresh().state == "acted")
    assert busy not in pool.join()
    assert (pool.scaler.refresh().state, pool.desired) == ("done", 4)


def test_a_node_whose_kubelet_is_older_than_the_api_is_out_of_date(new_pool):
    pool = new_pool(1)
    before = pool.join(kubelet="v1.33.4")
    assert pool.scaler.refresh().state == "acted"
    assert pool.join() != before
    assert pool.scaler.refresh().state == "done"


def test_a_terminated_command_lifts_its_own_cordons_and_no_others(new_pool, api, monkeypatch):
    pool = new_pool(1, "work")
    theirs = pool.join(unschedulable=True)
    pool.scaling.set_desired_capacity(AutoScalingGroupName=pool.name, DesiredCapacity=4)
    before = pool.join()

    def terminate():
        assert len(pool.cordoned()) == 2
        signal.raise_signal(signal.SIGTERM)

    after_cordoning(monkeypatch, terminate)
    handlers = {each: signal.getsignal(each) for each in (signal.SIGTERM, signal.SIGHUP)}
    try:
        with pytest.raises(KeyboardInterrupt):
            scale("alpha", "work", 2, file=api.cluster.fleet_file)
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
    assert (pool.at_rest(), pool.cordoned()) == (before, theirs)


def test_a_command_that_slept_past_its_cordon_terminates_nothing(new_pool, monkeypatch):
    pool = new_pool(1)
    before = pool.join()
    clock = after_cordoning(monkeypatch, lambda: setattr(clock, "time", lambda: time.time() + 3600))
    pool.scaler.towards(0, never)()
    assert (pool.at_rest(), pool.cordoned()) == (before, [])


def test_api_hosts_lift_the_cordon_of_a_killed_command_once_it_has_lapsed(new_pool, api):
    lapsed, fresh, theirs = pools = [new_pool(1) for _ in range(3)]
    lapsed.join({CORDON_LABEL: str(int(time.time()) - 5)}, unschedulable=True)
    fresh.join({CORDON_LABEL: str(int(time.time()) + 300)}, unschedulable=True)
    theirs.join(unschedulable=True)

    async def sweep():
        url = f"https://{api.server.host.address}:6443"
        async with cluster_api(url, api.cluster.tls(), "test") as client:
            return await lift_lapsed(client)

    assert eventually(lambda: asyncio.run(sweep())) == lapsed.ids()
    assert [len(pool.cordoned()) for pool in pools] == [0, 1, 1]
