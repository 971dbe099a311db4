"""What a process has used, its metrics, and the latency that an ordinary user sees."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from agent.kubernetes import ApiError, ClusterApi
from benchmarks.loadtest.machine import Machine
from benchmarks.loadtest.plane import Plane
from benchmarks.loadtest.report import percentile
from infra.errors import KubespokeError
from infra.plan.manifests import RBAC, binding, user
from infra.protocol.objects import Object
from sandbox.waiting import until

_USER = "prober"
_MAPS = "/api/v1/namespaces/default/configmaps"
_INTERVAL = 0.05


def cpu_seconds(machine: Machine, unit: str) -> float:
    times = psutil.Process(machine.processes[unit].pid).cpu_times()
    return float(times.user + times.system)


def resident_gib(machine: Machine, unit: str) -> float:
    return float(psutil.Process(machine.processes[unit].pid).memory_info().rss / 2**30)


def peak_resident_gib(machine: Machine, unit: str) -> float:
    """The most since it started, as the kernel recorded it. A sample could miss a short peak."""
    status = Path(f"/proc/{machine.processes[unit].pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 2**20


def bytes_written(machine: Machine, unit: str) -> int:
    """To sockets and files alike. The API server's own metric counts an event once, however many
    watchers get it."""
    return int(psutil.Process(machine.processes[unit].pid).io_counters().write_chars)


@dataclass(frozen=True)
class Metrics:
    text: str

    def total(self, name: str, **starts: str) -> float:
        """Of the series whose labels start so. A metric that has no series at all is an error."""
        if not (samples := list(self._samples(name))):
            raise KubespokeError(f"the server has no metric {name}; has a new version renamed it?")
        return _total(samples, starts)

    def answers(self, code: str) -> int:
        """How many requests the API server answered with a status that starts with `code`."""
        # One that it gave up on is in both, but only once its handler returns.
        given_up = _total(
            list(self._samples("apiserver_request_terminations_total")), {"code": code}
        )
        return round(max(self.total("apiserver_request_total", code=code), given_up))

    def _samples(self, name: str) -> Iterator[Sample]:
        # Parsing all of an API server's metrics would take seconds.
        lines = (
            each for each in self.text.splitlines() if each.startswith((name + " ", name + "{"))
        )
        for family in text_string_to_metric_families("\n".join(lines)):
            yield from family.samples


def _total(samples: list[Sample], starts: dict[str, str]) -> float:
    return sum(
        each.value
        for each in samples
        if all(each.labels.get(label, "").startswith(start) for label, start in starts.items())
    )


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
