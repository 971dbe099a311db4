"""One cluster grows through several sizes, with our settings and with kubeadm's."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil

from agent.kubernetes import ClusterApi
from benchmarks.loadtest.concurrency import beside
from benchmarks.loadtest.kubelets import kubelets
from benchmarks.loadtest.meters import Metrics, ordinary_user, probing, resident_gib
from benchmarks.loadtest.plane import Plane, control_plane
from benchmarks.loadtest.plans import as_kubeadm, plan_for
from benchmarks.loadtest.report import Row, Trial
from infra.plan.manifests import manifest
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL
from infra.protocol.objects import Object
from sandbox.nodes.objects import is_ready
from sandbox.nodes.simulation import NODES
from sandbox.waiting import until

BASELINE_NODES = 2500

BURST = 500
SHORT_HOLD_SECONDS = 30

_SETS = "/apis/apps/v1/namespaces/default/statefulsets"
_PODS = "/api/v1/namespaces/default/pods"
_WHOLE_NODE = {"name": "trainer", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 8}}}


async def scale(trial: Trial) -> None:
    plan = plan_for(trial.largest, gang_scheduling=True)
    async with control_plane(plan, trial.scratch) as plane:
        await grow(trial, plane, trial.sizes, trial.hold_seconds)
    last, nodes = trial.rows[-1], f"{trial.largest:,} nodes"
    name = f"of {nodes}, held for {trial.hold_seconds} s, were ever not Ready"
    trial.find(name, float(last["nodes_lost"]), "nodes", 0)
    trial.find("5xx answers from the first node on", float(last["5xx"]), "answers", 0)
    # Kubernetes' own objectives.
    trial.find(f"p99 for one object at {nodes}", float(last["p99_ms"]), "ms", 1000)
    trial.find(f"a list of {nodes}", float(last["list_s"]), "s", 30)


async def baseline(trial: Trial) -> None:
    size, hold = min(trial.largest, BASELINE_NODES), min(trial.hold_seconds, SHORT_HOLD_SECONDS)
    plan = plan_for(size, gang_scheduling=True)
    async with control_plane(plan, trial.scratch) as plane:
        await grow(trial, plane, [size], hold, settings="kubespoke")
    plan = plan_for(size)
    async with control_plane(plan, trial.scratch, change=as_kubeadm, addons=False) as plane:
        await grow(trial, plane, [size], hold, settings="kubeadm")
    ours, theirs = (float(row["join_s"]) for row in trial.rows)
    name = f"{size:,} nodes are schedulable ({ours:.0f} s), against kubeadm's ({theirs:.0f} s)"
    trial.find(name, ours / theirs, "times", 1 / 3 if size == BASELINE_NODES else None)


@dataclass
class Census:
    """Follows the nodes, so that one that is lost for a moment between two polls still counts."""

    schedulable: set[str] = field(default_factory=set)
    """Those that have ever been."""
    lost: set[str] = field(default_factory=set)

    def reset(self, nodes: list[Object]) -> None:
        for node in nodes:
            self.change(node, gone=False)

    def change(self, node: Object, *, gone: bool) -> None:
        name = node["metadata"]["name"]
        if not gone and is_ready(node) and not node["spec"].get("taints"):
            self.schedulable.add(name)
        elif name in self.schedulable or not is_ready(node):
            self.lost.add(name)


async def grow(trial: Trial, plane: Plane, sizes: Sequence[int], hold: int, **about: str) -> None:
    """Adds a row for each size. It stays `hold` seconds at the last."""
    await plane.start_controllers()
    await plane.start_scheduler()
    census, joining = Census(), 0.0
    async with (
        ordinary_user(plane) as user,
        kubelets(plane, trial.renew_seconds) as nodes,
        beside(plane.admin.follow(NODES, {}, census, lambda error: trial.say(str(error)))),
    ):
        before = await _metrics(plane)
        for size in sizes:
            trial.say(f"making keys for {size:,} nodes")
            await nodes.grow(size)
            joining += await await_nodes(trial, census, size)
            seconds = hold if size == sizes[-1] else min(hold, SHORT_HOLD_SECONDS)
            trial.say(f"holding {size:,} nodes for {seconds} s")
            held = await _hold(user, seconds)
            trial.say(f"starting {min(BURST, size)} pods on {size:,} nodes")
            started = await burst(plane, user, f"burst-{size}", min(BURST, size))
            after = await _metrics(plane)
            outcome: Row = {
                "burst_s": started,
                "api_memory_gib": resident_gib(plane.api, "kube-apiserver"),
                "429s": after.answers("429") - before.answers("429"),
                "5xx": after.answers("5") - before.answers("5"),
                "nodes_lost": len(census.lost),
            }
            trial.rows.append({**about, "nodes": size, "join_s": joining, **held, **outcome})


async def await_nodes(trial: Trial, census: Census, size: int) -> float:
    """Gives the seconds until all were schedulable."""

    async def all_there() -> bool:
        trial.say(f"{len(census.schedulable):,} of {size:,} nodes are schedulable")
        return len(census.schedulable) == size

    started = time.monotonic()
    await until(f"{size:,} nodes to be schedulable", all_there, 120 + size / 4)
    return time.monotonic() - started


async def _hold(user: ClusterApi, seconds: int) -> Row:
    psutil.cpu_percent()
    async with probing(user) as seen:
        await asyncio.sleep(seconds)
    busy, started = psutil.cpu_percent(), time.monotonic()
    await user.raw("GET", NODES)
    return {
        "held_s": seconds,
        "machine_busy_percent": busy,
        "p50_ms": seen.milliseconds(50),
        "p99_ms": seen.milliseconds(99),
        "failed_probes": seen.failed,
        "list_s": time.monotonic() - started,
    }


async def _metrics(plane: Plane) -> Metrics:
    return Metrics((await plane.admin.raw("GET", "/metrics")).decode())


async def burst(plane: Plane, user: ClusterApi, name: str, pods: int) -> float:
    """The seconds from creating a StatefulSet until all its pods are ready. It leaves none."""

    async def all_ready() -> bool:
        status = (await plane.admin.call("GET", f"{_SETS}/{name}"))["status"]
        return bool(status.get("readyReplicas") == pods)

    labels, started = {GANG_LABEL: name}, time.monotonic()
    if plane.cluster.plan.gang_scheduling:
        gang = manifest(COSCHEDULING_API, "PodGroup", name, spec={"minMember": pods})
        await user.raw("POST", f"/apis/{COSCHEDULING_API}/namespaces/default/podgroups", gang)
    spec = {
        "replicas": pods,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [_WHOLE_NODE]}},
    }
    await user.raw("POST", _SETS, {"metadata": {"name": name}, "spec": spec})
    await until(f"{pods} pods to be ready", all_ready, 300)
    taken = time.monotonic() - started

    async def none_left() -> bool:
        gone = await plane.admin.call("DELETE", _PODS, {"gracePeriodSeconds": 0})
        return not gone["items"]

    await plane.admin.raw("DELETE", f"{_SETS}/{name}")
    await until("the pods to go", none_left, 120)
    return taken
