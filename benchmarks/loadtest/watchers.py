"""Thousands of watchers of one ConfigMap, on the API server and through one cache replica."""

import asyncio
import gc
import re
import time
from dataclasses import dataclass
from functools import partial

from benchmarks.loadtest.cluster import ADMIN
from benchmarks.loadtest.concurrency import Reader, Watch, open_watches
from benchmarks.loadtest.machine import Machine
from benchmarks.loadtest.meters import cpu_seconds, peak_resident_gib, resident_gib
from benchmarks.loadtest.plane import Plane, control_plane
from benchmarks.loadtest.plans import plan_for
from benchmarks.loadtest.report import Trial, percentile, ratio
from control_plane.daemons import Cache
from infra.errors import KubespokeError

CHANGES = 40
"""One a second, of 1 KB each."""
LARGE_BYTES = 10**6
LARGE_SECONDS = 200
"""For all watchers to receive the large object. The cache ends a watch after 240 s or more."""

_MAPS = "/api/v1/namespaces/default/configmaps"
_STAMP = re.compile(rb'"sent":"([0-9.]+)"')


@dataclass(frozen=True, kw_only=True)
class _Run:
    p99: float
    lost: int
    seconds: float
    api_cpu: float
    cache_cpu: float
    cache_gib: float


@dataclass(slots=True)
class Tally:
    """Counts a watch's whole events and keeps none, since 7,500 large ones would fill memory."""

    events: int = 0
    size: int = 0

    def read(self, data: bytes) -> None:
        # An event ends in a bare line feed. Those of the chunked encoding follow a return.
        self.events += data.count(b"\n") - data.count(b"\r")
        self.size += len(data)


async def watchers(trial: Trial) -> None:
    fewest, most = trial.sizes[0], trial.largest
    plan = plan_for(most, cache={"resources": {"configmaps": ["default"]}})
    async with control_plane(plan, trial.scratch) as plane:
        cache = plane.cluster.boot_cache(plane.api, most)
        await plane.admin.raw("POST", _MAPS, {"metadata": {"name": "shared"}})
        await asyncio.sleep(min(trial.hold_seconds, 10))  # a new API server is busy for a while
        # The few shake hands within seconds, and the machine's speed drifts. So they run twice.
        measure = partial(_run, trial, plane, cache)
        idle = await measure(cache, 0, "cached")
        few = await measure(cache, fewest, "cached")
        cached = await measure(cache, most, "cached")
        again = await measure(cache, fewest, "cached again")
        direct = await measure(plane.api, most, "direct")
        missed, seconds = await _send_large(trial, plane, cache, most)
        peak = peak_resident_gib(cache, Cache.name)

    # Beyond what it uses with no watchers at all.
    ours, theirs = (
        max(run.api_cpu - idle.api_cpu * run.seconds / idle.seconds, 0) for run in (cached, direct)
    )
    name = f"API server CPU for {most:,} cached ({ours:.2f} s) against direct ({theirs:.1f} s)"
    trial.find(name, ratio(ours, theirs), "times", trial.at_full_size(0.05))
    name = f"p99 delivery, cached ({cached.p99:.2f} s) against direct ({direct.p99:.2f} s)"
    trial.find(name, cached.p99 / direct.p99, "times", trial.at_full_size(1))
    lost = few.lost + cached.lost + again.lost + missed
    trial.find("events lost by the cache", lost, "events", 0)
    trial.find("the cache's memory", cached.cache_gib, "GiB", trial.at_full_size(2))
    name = f"the cache's CPU for each of {most:,} watchers, against each of {fewest:,}"
    growth = ratio(cached.cache_cpu, (few.cache_cpu + again.cache_cpu) / 2) * fewest / most
    trial.find(name, growth, "times", trial.at_full_size(1.2))
    trial.find(f"until {most:,} cached watchers have a 1 MB object", seconds, "s")
    name = f"the cache's peak memory with {most:,} watchers and a 1 MB object"
    trial.find(name, peak, "GiB", trial.at_full_size(1))


async def _watch(plane: Plane, server: Machine) -> Watch:
    version = (await plane.admin.call("GET", f"{_MAPS}?limit=1"))["metadata"]["resourceVersion"]
    target = f"{_MAPS}?watch=1&fieldSelector=metadata.name%3Dshared&resourceVersion={version}"
    return Watch(server, plane.tls(*ADMIN), [target])


async def _send_large(trial: Trial, plane: Plane, cache: Machine, count: int) -> tuple[int, float]:
    """How many watchers missed one large update, and the seconds until the others had it."""
    trial.say(f"{count:,} cached, with a 1 MB object")
    tallies = [Tally() for _ in range(count)]
    watch = await _watch(plane, cache)
    async with open_watches((watch, each.read) for each in tallies):
        started, change = time.monotonic(), {"data": {"filling": "x" * LARGE_BYTES}}
        await plane.admin.raw("PATCH", f"{_MAPS}/shared", change)
        while True:
            missed = sum(each.events < 1 or each.size < LARGE_BYTES for each in tallies)
            seconds = time.monotonic() - started
            if not missed or seconds > LARGE_SECONDS:
                return missed, seconds
            await asyncio.sleep(0.2)


async def _run(
    trial: Trial, plane: Plane, cache: Machine, server: Machine, count: int, kind: str
) -> _Run:
    def used() -> tuple[float, float]:
        return cpu_seconds(plane.api, "kube-apiserver"), cpu_seconds(cache, Cache.name)

    trial.say(label := f"{count:,} {kind}")
    changes, delays = min(trial.hold_seconds, CHANGES), list[float]()
    watch = await _watch(plane, server)
    before, started = used(), time.monotonic()
    async with open_watches((watch, timing(delays)) for _ in range(count)):
        gc.freeze()  # or a collection here would count as the server's delay
        for _ in range(changes):
            change = {"data": {"sent": str(time.monotonic()), "filling": "x" * 1000}}
            writing = plane.admin.raw("PATCH", f"{_MAPS}/shared", change)
            await asyncio.gather(writing, asyncio.sleep(1))
        deadline = time.monotonic() + 30
        while len(delays) < count * changes and time.monotonic() < deadline:
            await asyncio.sleep(0.2)
        if count and not delays:
            raise KubespokeError(f"{label} watchers received nothing")
        after = used()
        run = _Run(
            p99=percentile(delays or [0], 99),
            lost=count * changes - len(delays),
            seconds=time.monotonic() - started,
            api_cpu=after[0] - before[0],
            cache_cpu=after[1] - before[1],
            cache_gib=resident_gib(cache, Cache.name),
        )
    gc.unfreeze()
    trial.rows.append(
        {
            "watchers": label,
            "run_s": run.seconds,
            "api_cpu_s": run.api_cpu,
            "cache_cpu_s": run.cache_cpu,
            "cache_memory_gib": run.cache_gib,
            "p50_ms": 1000 * percentile(delays or [0], 50),
            "p99_ms": 1000 * run.p99,
            "events_lost": run.lost,
        }
    )
    return run


def timing(delays: list[float]) -> Reader:
    """Notes how late each event is, once it has all arrived."""
    unfinished = b""

    def read(data: bytes) -> None:
        nonlocal unfinished
        whole, _, unfinished = (unfinished + data).rpartition(b"}\n")
        now = time.monotonic()
        delays.extend(now - float(sent) for sent in _STAMP.findall(whole))

    return read
