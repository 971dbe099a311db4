"""What a node costs the API server, with every watch that a real one holds, and what a change of a
Service costs it then."""

import asyncio
import gc
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

import psutil

from benchmarks.loadtest.concurrency import (
    AS_CLIENT_GO,
    Watch,
    beside,
    make_room_for,
    open_watches,
)
from benchmarks.loadtest.kubelets import Kubelets, kubelets
from benchmarks.loadtest.machine import Machine
from benchmarks.loadtest.meters import cpu_seconds, resident_gib
from benchmarks.loadtest.plane import Plane, control_plane
from benchmarks.loadtest.plans import as_kubeadm, plan_for, without_goaway
from benchmarks.loadtest.report import FULL_SIZE, Row, Trial, ratio
from benchmarks.loadtest.scale import Census, await_nodes
from infra.keys.joining import KUBE_PROXY_USER
from infra.plan.sizing import memory_limit_mib, size_for
from infra.protocol.cache import NODES_PREFIX
from sandbox.nodes.objects import node_name
from sandbox.nodes.simulation import NODES, POD_ADDRESSES

MOST_NODES = 2500
"""Through the cache each takes six connections, and a process may often have 20,000 files."""
RENEW_SECONDS = 10
REST_SECONDS = 60
"""The API server sends each watch a bookmark this often."""
CHANGES, ENDPOINTS = 20, 10

_SERVICES = "/api/v1/namespaces/default/services"
_SLICES = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
_NAME = "storage"
_SERVER = "kube-apiserver"


async def nodes(trial: Trial) -> None:
    size = min(trial.largest, MOST_NODES)
    make_room_for(6 * size)
    async with (
        control_plane(plan_for(FULL_SIZE), trial.scratch, change=without_goaway) as plane,
        _joined(trial, plane, size) as run,
    ):
        # The cache first, since the API server gives back no memory.
        cached = await run.measure("kubespoke", cache=plane.cluster.boot_cache(plane.api, 5 * size))
        direct = await run.measure("no cache")
    plan = plan_for(size, cache={"enabled": False})
    async with (
        control_plane(plan, trial.scratch, change=as_kubeadm, addons=False) as plane,
        _joined(trial, plane, size) as run,
    ):
        await run.measure("kubeadm", health=False)

    for column, what, target in (
        ("endpoint_change_ms", "a change of a Service's endpoints", 0.1),
        ("service_edit_ms", "an edit of the Service itself, which kubelets watch too", None),
    ):
        ours, theirs = float(cached[column]), float(direct[column])
        name = f"API server CPU for {what}, cached ({ours:.0f} ms) against not ({theirs:.0f} ms)"
        trial.find(name, ratio(ours, theirs), "times", target if size == MOST_NODES else None)
    limit = memory_limit_mib(size_for(FULL_SIZE).api_server_type) / 1024
    name = f"so one API server would hold {FULL_SIZE:,} idle nodes without a cache in"
    gib = float(direct["kib_per_node"]) * FULL_SIZE / 2**20
    trial.find(name, gib, "GiB", limit if size == MOST_NODES else None)


@dataclass(kw_only=True)
class _Run:
    trial: Trial
    plane: Plane
    kubelets: Kubelets
    size: int
    empty_gib: float
    census: Census
    _changes: int = 0
    _mark: bytes = b"none yet"
    _heard: int = 0

    async def measure(self, label: str, cache: Machine | None = None, health: bool = True) -> Row:
        self.trial.say(f"{label}: opening the watches of {self.size:,} nodes")
        listed = await self.plane.admin.get(_SERVICES, {"limit": "1"})
        watches = self._watches(listed["metadata"]["resourceVersion"], cache, health)
        async with open_watches((each, self._read) for each in watches):
            gc.freeze()
            self.trial.say(f"{label}: at rest")
            row: Row = {"settings": label, "nodes": self.size, **await self._at_rest()}
            self.trial.say(f"{label}: a Service changes")
            # Without heartbeats, which would cost more than what is measured.
            with self.kubelets.frozen():
                await self._cost(_SLICES, self.size, changes=1)  # while the last ones are answered
                await self._cost(_SERVICES, 2 * self.size, changes=1)
                row["endpoint_change_ms"] = await self._cost(_SLICES, self.size)
                row["service_edit_ms"] = await self._cost(_SERVICES, 2 * self.size)
        gc.unfreeze()
        self.trial.rows.append(row | {"nodes_lost": len(self.census.lost)})
        return row

    async def _at_rest(self) -> Row:
        seconds = min(self.trial.hold_seconds, REST_SECONDS)
        await asyncio.sleep(seconds / 6)
        psutil.cpu_percent()
        before = cpu_seconds(self.plane.api, _SERVER)
        await asyncio.sleep(seconds)
        cores = (cpu_seconds(self.plane.api, _SERVER) - before) / seconds
        grown = resident_gib(self.plane.api, _SERVER) - self.empty_gib
        return {
            "machine_busy_percent": psutil.cpu_percent(),
            "millicores_per_node": 1000 * cores / self.size,
            "kib_per_node": grown * 2**20 / self.size,
        }

    async def _cost(self, collection: str, watchers: int, changes: int = CHANGES) -> float:
        """The API server's milliseconds of CPU for one change, which all watchers receive."""
        before = cpu_seconds(self.plane.api, _SERVER)
        for _ in range(changes):
            self._changes += 1
            self._mark, self._heard = (mark := f"change-{self._changes:06}").encode(), 0
            patch = {"metadata": {"annotations": {"changed": mark}}}
            ready = _endpoints(ENDPOINTS - self._changes % 2) if collection == _SLICES else {}
            await self.plane.admin.raw("PATCH", f"{collection}/{_NAME}", patch | ready)
            async with asyncio.timeout(60):
                while self._heard < watchers:
                    await asyncio.sleep(0.01)
        return 1000 * (cpu_seconds(self.plane.api, _SERVER) - before) / changes

    def _read(self, data: bytes) -> None:
        self._heard += data.count(self._mark)

    def _watches(self, version: str, cache: Machine | None, health: bool) -> Iterator[Watch]:
        """Those of kubelet and kube-proxy 1.34 on a node without pods, and the health daemon's."""

        def target(path: str, **selectors: str) -> str:
            query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
            return f"{path}?{urlencode(query | selectors)}"

        def tls(user: str, *groups: str, protocol: str) -> ssl.SSLContext:
            (context := self.plane.tls(user, *groups)).set_alpn_protocols([protocol])
            return context

        api, with_an_address = self.plane.api, {"fieldSelector": "spec.clusterIP!=None"}
        proxy_tls = tls(KUBE_PROXY_USER, protocol="http/1.1" if cache else "h2")
        for name in map(node_name, range(self.size)):
            user = (f"system:node:{name}", "system:nodes")
            own = target(NODES, fieldSelector=f"metadata.name={name}")
            kubelet = (
                own,
                target("/api/v1/pods", fieldSelector=f"spec.nodeName={name}"),
                target("/api/v1/services", **with_an_address),
                target("/apis/node.k8s.io/v1/runtimeclasses"),
                target("/apis/storage.k8s.io/v1/csidrivers"),
            )
            proxy = (
                own,
                target("/api/v1/services", **with_an_address, labelSelector=_NOT_PROXIED),
                target("/apis/discovery.k8s.io/v1/endpointslices", labelSelector=_NOT_HEADLESS),
                target("/apis/networking.k8s.io/v1/servicecidrs"),
            )
            yield Watch(api, tls(*user, protocol="h2"), kubelet, AS_CLIENT_GO)
            if cache:
                yield from (Watch(cache, proxy_tls, [NODES_PREFIX + each]) for each in proxy)
                yield Watch(cache, self.plane.tls(*user), [NODES_PREFIX + own])
            else:
                yield Watch(api, proxy_tls, proxy, AS_CLIENT_GO)
                yield from [Watch(api, self.plane.tls(*user), [own])] if health else ()


_NOT_PROXIED = "!service.kubernetes.io/service-proxy-name"
_NOT_HEADLESS = "!service.kubernetes.io/headless"


@asynccontextmanager
async def _joined(trial: Trial, plane: Plane, size: int) -> AsyncIterator[_Run]:
    # Its rate only shortens the wait for kubeadm's nodes, and the grace lets them be frozen.
    await plane.start_controllers("--kube-api-qps=500", "--node-monitor-grace-period=120s")
    await plane.start_scheduler()
    about, ports = {"metadata": {"name": _NAME}}, [{"port": 80}]
    await plane.admin.raw("POST", _SERVICES, about | {"spec": {"ports": ports}})
    body = about | {"addressType": "IPv4", "ports": ports} | _endpoints(ENDPOINTS)
    await plane.admin.raw("POST", _SLICES, body)
    empty, census = resident_gib(plane.api, _SERVER), Census()
    async with (
        kubelets(plane, RENEW_SECONDS) as running,
        beside(plane.admin.follow(NODES, {}, census, lambda error: trial.say(str(error)))),
    ):
        await running.grow(size)
        await await_nodes(trial, census, size)
        yield _Run(
            trial=trial, plane=plane, kubelets=running, size=size, empty_gib=empty, census=census
        )


def _endpoints(count: int) -> dict[str, object]:
    return {"endpoints": [{"addresses": [str(POD_ADDRESSES[n + 1])]} for n in range(count)]}
