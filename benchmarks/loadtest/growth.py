"""One cluster grows through several sizes, and is measured at each."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil

from agent.kubernetes import ClusterApi
from benchmarks.loadtest.burst import burst
from benchmarks.loadtest.kubelets import kubelets
from benchmarks.loadtest.meters import Metrics, resident_gib
from benchmarks.loadtest.plane import Plane
from benchmarks.loadtest.probing import ordinary_user, probing
from benchmarks.loadtest.report import Row, Trial
from benchmarks.loadtest.waiting import beside, until
from infra.protocol.objects import Object
from sandbox.nodes.objects import is_ready
from sandbox.nodes.simulation import NODES

BURST = 500
SHORT_HOLD_SECONDS = 30


@dataclass
class Census:
    """Follows the nodes, so that one that is lost for a moment between two looks still counts."""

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
        kubelets(plane, trial.renew_seconds) as ask_for,
        beside(plane.admin.follow(NODES, {}, census, lambda error: trial.say(str(error)))),
    ):
        before = await _metrics(plane)
        for size in sizes:
            trial.say(f"making keys for {size:,} nodes")
            await ask_for(size)
            joining += await _join(trial, census, size)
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


async def _join(trial: Trial, census: Census, size: int) -> float:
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
