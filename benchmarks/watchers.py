"""Thousands of watchers of one ConfigMap, on the API server and through one cache replica."""

import asyncio
import re
import resource
import ssl
import time
from asyncio import sslproto
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import quantiles
from typing import Any, cast

import psutil

from benchmarks.loopback import loopback_cluster
from benchmarks.measuring import Figure
from tests.component.cache import Rig

WATCHERS, FEWER = 7500, 750
CHANGES = 40
"""One a second, of 1 KB each."""

_MAPS = "/api/v1/namespaces/default/configmaps"
_WATCH = f"GET {_MAPS}?watch=1&fieldSelector=metadata.name%3Dshared HTTP/1.1\r\nHost: api\r\n\r\n"
_STAMP = re.compile(rb'"sent":"([0-9.]+)"')


@dataclass(frozen=True, kw_only=True)
class _Run:
    delays: list[float]
    seconds: float
    api_cpu: float
    cache_cpu: float
    cache_gib: float

    @property
    def p99(self) -> float:
        return quantiles(self.delays, n=100)[-1]


def watchers(scratch: Path) -> Iterator[Figure]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sslproto.SSLProtocol.max_size = 8 * 1024
    with loopback_cluster(scratch, etcd_members=1) as cluster:
        rig = Rig(cluster, {"configmaps": ("default",)})
        # They all show one certificate.
        cache = rig.replica(f"--readers-per-caller={2 * WATCHERS}")
        rig.write("POST", _MAPS, {"metadata": {"name": "shared"}})
        runs = ((cache, 0), (cache, FEWER), (cache, WATCHERS), (rig.api, WATCHERS))
        idle, few, cached, direct = (asyncio.run(_run(rig, cache, *each)) for each in runs)

    def cpu(run: _Run) -> float:
        return max(run.api_cpu - idle.api_cpu * run.seconds / idle.seconds, 0)

    name = f"API server CPU for {WATCHERS} cached ({cpu(cached):.2f} s) against direct watchers"
    name += f" ({cpu(direct):.1f} s)"
    yield Figure(name=name, value=cpu(cached) / cpu(direct), target=0.05, unit="times")
    name = f"p99 delivery, cached ({cached.p99:.2f} s) against direct ({direct.p99:.2f} s)"
    yield Figure(name=name, value=cached.p99 / direct.p99, target=1, unit="times")
    lost = WATCHERS * CHANGES - len(cached.delays)
    yield Figure(name="events lost by the cache", value=lost, target=0, unit="events")
    yield Figure(name="the cache's memory", value=cached.cache_gib, target=2, unit="GiB")
    name = f"the cache's CPU for {WATCHERS} watchers ({cached.cache_cpu:.1f} s) against {FEWER}"
    name += f" ({few.cache_cpu:.1f} s)"
    linear = 1.2 * WATCHERS / FEWER
    yield Figure(name=name, value=cached.cache_cpu / few.cache_cpu, target=linear, unit="times")


class _Watcher(asyncio.Protocol):
    def __init__(self, delays: list[float]) -> None:
        self._delays, self._unfinished = delays, b""
        self.begun = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).write(_WATCH.encode())

    def data_received(self, data: bytes) -> None:
        whole, _, self._unfinished = (self._unfinished + data).rpartition(b"}\n")
        if self.begun.is_set():
            now = time.monotonic()
            self._delays += [now - float(sent) for sent in _STAMP.findall(whole)]
        elif whole:
            self.begun.set()


async def _run(rig: Any, cache: Any, server: Any, count: int) -> _Run:
    api = psutil.Process(rig.api.processes["kube-apiserver"].pid)
    replica = psutil.Process(cache.processes["kubespoke-cache"].pid)
    before, started, delays = (_cpu(api), _cpu(replica)), time.monotonic(), list[float]()
    turns = asyncio.Semaphore(50)
    transports = await asyncio.gather(
        *(_connect(rig.address(server), rig.admin, delays, turns) for _ in range(count))
    )
    for _ in range(CHANGES):
        change = {"data": {"sent": str(time.monotonic()), "filling": "x" * 1000}}
        writing = asyncio.to_thread(rig.write, "PATCH", f"{_MAPS}/shared", change)
        await asyncio.gather(writing, asyncio.sleep(1))
    deadline = time.monotonic() + 30
    while len(delays) < count * CHANGES and time.monotonic() < deadline:
        await asyncio.sleep(0.2)
    run = _Run(
        delays=delays,
        seconds=time.monotonic() - started,
        api_cpu=_cpu(api) - before[0],
        cache_cpu=_cpu(replica) - before[1],
        cache_gib=replica.memory_info().rss / 2**30,
    )
    for transport in transports:
        transport.abort()
    await asyncio.sleep(3)
    return run


async def _connect(
    address: str, tls: ssl.SSLContext, delays: list[float], turns: asyncio.Semaphore
) -> asyncio.Transport:
    host, _, port = address.partition(":")
    async with turns, asyncio.timeout(60):
        transport, watcher = await asyncio.get_running_loop().create_connection(
            lambda: _Watcher(delays), host, int(port), ssl=tls
        )
        await watcher.begun.wait()
    return transport


def _cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)
