"""A storm of events, with the events etcd and without."""

import asyncio
import time
from collections.abc import Callable

import aiohttp

from benchmarks.loadtest.concurrency import for_each
from benchmarks.loadtest.meters import Metrics, ordinary_user, probing
from benchmarks.loadtest.plane import Plane, control_plane
from benchmarks.loadtest.plans import plan_for, with_one_etcd
from benchmarks.loadtest.report import Trial
from infra.plan import ports
from infra.plan.spec import HostSpec

EVENTS_FOR_EACH_NODE = 2
_WRITERS = 64


async def events(trial: Trial) -> None:
    await _storm(trial, "own store", lambda spec: spec)
    await _storm(trial, "main store", with_one_etcd)
    apart, together = trial.rows
    for key, what in (("main_store_writes", "writes to the main etcd"), ("p99_ms", "others' p99")):
        name = f"{what} in an event storm, with the events etcd against without"
        trial.find(name, float(apart[key]) / float(together[key]), "times")


async def _storm(trial: Trial, where: str, change: Callable[[HostSpec], HostSpec]) -> None:
    count = EVENTS_FOR_EACH_NODE * trial.largest
    async with (
        control_plane(plan_for(trial.largest), trial.scratch, change=change) as plane,
        ordinary_user(plane) as user,
        plane.client("system:node:storm", "system:nodes") as node,
    ):

        async def report(number: int) -> None:
            event = {
                "metadata": {"name": f"storm-{number}"},
                "involvedObject": {"kind": "Pod", "namespace": "default", "name": f"p-{number}"},
                "type": "Warning",
                "reason": "Failed",
                "message": "Failed to pull the image. " * 20,
            }
            await node.raw("POST", "/api/v1/namespaces/default/events", event)

        trial.say(f"sending {count:,} events")
        before, started = await _main_etcd(plane), time.monotonic()
        async with probing(user) as seen:
            await for_each(range(count), report, _WRITERS)
        seconds, after = time.monotonic() - started, await _main_etcd(plane)
    trial.rows.append(
        {
            "events_in": where,
            "events": count,
            "events_per_s": count / seconds,
            "main_store_writes": round(after[0] - before[0]),
            "main_store_growth_mib": (after[1] - before[1]) / 2**20,
            "p50_ms": seen.milliseconds(50),
            "p99_ms": seen.milliseconds(99),
            "failed_probes": seen.failed,
        }
    )


async def _main_etcd(plane: Plane) -> tuple[float, float]:
    """Its writes so far, and its bytes."""
    await asyncio.sleep(0.2)  # etcd commits every 0.1 s
    url = f"http://{plane.etcd.host.address}:{ports.ETCD_METRICS}/metrics"
    async with aiohttp.request("GET", url) as response:
        metrics = Metrics(await response.text())
    size = metrics.total("etcd_mvcc_db_total_size_in_use_in_bytes")
    return metrics.total("etcd_mvcc_put_total"), size
