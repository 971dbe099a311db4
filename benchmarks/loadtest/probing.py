"""The latency that an ordinary user sees, who waits in the API server's queues."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from agent.kubernetes import ApiError, ClusterApi
from benchmarks.loadtest.plane import Plane
from benchmarks.loadtest.report import percentile
from benchmarks.loadtest.waiting import until
from infra.plan.manifests import RBAC, binding, user
from infra.protocol.objects import Object

_USER = "prober"
_MAPS = "/api/v1/namespaces/default/configmaps"
_INTERVAL = 0.05


@dataclass
class Latencies:
    seconds: list[float] = field(default_factory=list)
    failed: int = 0

    def milliseconds(self, percent: float) -> float:
        return 1000 * percentile(self.seconds, percent)


@asynccontextmanager
async def ordinary_user(plane: Plane) -> AsyncIterator[ClusterApi]:
    rights = binding(_USER, "cluster-admin", [user(_USER)])
    await plane.admin.raw("POST", f"/apis/{RBAC}/v1/clusterrolebindings", rights)
    await plane.admin.raw("POST", _MAPS, {"metadata": {"name": _USER}})
    async with plane.client(_USER) as api:
        await until("the prober's rights", lambda: _succeeds(api, "GET", None), 30)
        yield api


@asynccontextmanager
async def probing(api: ClusterApi) -> AsyncIterator[Latencies]:
    """Reads and writes one object by turns. A slow answer does not hold up the next request."""
    seen = Latencies()

    async def ask(number: int) -> None:
        started = time.monotonic()
        request = ("PATCH", {"data": {"sent": str(started)}}) if number % 2 else ("GET", None)
        succeeded = await _succeeds(api, *request)
        seen.failed += not succeeded
        seen.seconds.append(time.monotonic() - started)

    async def keep_asking() -> None:
        for number in itertools.count(1):
            await asyncio.sleep(_INTERVAL)
            tasks.create_task(ask(number))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(ask(0))
        asking = tasks.create_task(keep_asking())
        yield seen
        asking.cancel()


async def _succeeds(api: ClusterApi, method: str, body: Object | None) -> bool:
    try:
        await api.raw(method, f"{_MAPS}/{_USER}", body)
    except ApiError:
        return False
    return True
