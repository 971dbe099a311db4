"""The benchmark's parts, and how one is run and recorded."""

import asyncio
import json
import os
import platform
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import leather
import psutil

from benchmarks.loadtest.concurrency import beside, make_room_for
from benchmarks.loadtest.endpoints import endpoints
from benchmarks.loadtest.events import events
from benchmarks.loadtest.joins import joins
from benchmarks.loadtest.nodes import nodes
from benchmarks.loadtest.report import Row, Trial
from benchmarks.loadtest.scale import baseline, scale
from benchmarks.loadtest.watchers import watchers
from infra.errors import BadInputError, KubespokeError
from infra.files import write_file

FORMAT = 1

RESERVE_GIB = 1.5


@dataclass(frozen=True)
class Part:
    measure: Callable[[Trial], Awaitable[None]]
    plots: Mapping[str, str]
    """The title for each column that is drawn."""


_P99 = {"p99_ms": "p99 for one object, ms"}
_GROWTH = _P99 | {
    "join_s": "Until all nodes are schedulable, s",
    "burst_s": "Until a burst of pods is ready, s",
    "api_memory_gib": "API server memory, GiB",
}
_CPU = {"api_cpu_s": "API server CPU, s", "cache_cpu_s": "Cache CPU, s"}
_BYTES = {"api_sent_mb": "Sent by the API server, MB", "all_received_mb": "Received in all, MB"}
_EACH_NODE = {
    "millicores_per_node": "API server CPU for a node, millicores",
    "kib_per_node": "API server memory for a node, KiB",
}
PARTS = {
    "scale": Part(scale, _GROWTH),
    "baseline": Part(baseline, _GROWTH),
    "nodes": Part(nodes, _EACH_NODE | {"endpoint_change_ms": "CPU for a change of endpoints, ms"}),
    "endpoints": Part(endpoints, _BYTES),
    "events": Part(events, _P99 | {"main_store_growth_mib": "Growth of the main etcd, MiB"}),
    "watchers": Part(watchers, _CPU | {"p99_ms": "p99 delivery, ms"}),
    "joins": Part(joins, {"elapsed_s": "Until so many have their certificates, s"}),
}


@dataclass(frozen=True, kw_only=True)
class Bench:
    out: Path
    sizes: Sequence[int] = (750, 2500, 5000, 7500)
    hold_seconds: int = 300
    renew_seconds: int = 30
    max_memory_gib: float | None = None

    def run(self, part: str, say: Callable[[str], None]) -> tuple[Trial, dict[str, Any]]:
        """Also gives the record that it wrote. It writes one for a part that stops early, too."""
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            raise KubespokeError("the packaged etcd and Kubernetes need Linux on x86-64")
        make_room_for(max(self.sizes))
        self._check_out()
        # Not /tmp, which may be in memory: etcd's disk is part of the measurement.
        with TemporaryDirectory(prefix="kubespoke-bench-", dir="/var/tmp") as scratch:
            trial = Trial(
                sizes=sorted(set(self.sizes)),
                hold_seconds=self.hold_seconds,
                renew_seconds=self.renew_seconds,
                scratch=Path(scratch),
                say=say,
            )
            try:
                asyncio.run(self._guarded(PARTS[part], trial))
            except BaseException as error:
                cause = _first(error)
                if trial.rows:
                    self._record(part, trial, stopped=str(cause) or "interrupted")
                raise cause from None
        return trial, self._record(part, trial, stopped=None)

    async def _guarded(self, part: Part, trial: Trial) -> None:
        async with beside(guard_memory(self.max_memory_gib or default_limit_gib())):
            trial.say("starting")
            await part.measure(trial)

    def _check_out(self) -> None:
        try:
            self.out.mkdir(parents=True, exist_ok=True)
            TemporaryDirectory(dir=self.out).cleanup()
        except OSError as error:
            raise BadInputError(
                f"cannot write to {self.out}: {error.strerror}; name another folder with --out"
            ) from None

    def _record(self, part: str, trial: Trial, stopped: str | None) -> dict[str, Any]:
        record = {
            "format": FORMAT,
            "part": part,
            "ended": datetime.now(UTC).isoformat(timespec="seconds"),
            "stopped": stopped,
            "machine": {
                "cores": os.cpu_count(),
                "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
                "platform": platform.platform(),
            },
            "nodes": trial.sizes,
            "hold_seconds": trial.hold_seconds,
            "renew_seconds": trial.renew_seconds,
            "rows": trial.rows,
            "figures": [asdict(each) | {"missed": each.missed} for each in trial.figures],
        }
        write_file(self.out / f"{part}.json", f"{json.dumps(record, indent=2)}\n".encode(), 0o644)
        draw(trial.rows, PARTS[part].plots, self.out / f"{part}.svg")
        return record


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def default_limit_gib() -> float:
    return 0.75 * _available_gib()


async def guard_memory(limit_gib: float) -> None:
    """Stops a run while the machine still has memory to spare."""
    while True:
        used, available = await asyncio.to_thread(_used_gib), _available_gib()
        if used > limit_gib:
            raise KubespokeError(
                f"stopped at {used:.1f} GiB of memory, over the limit of {limit_gib:.1f}; "
                "choose fewer --nodes, or raise --max-memory-gib"
            )
        if available < RESERVE_GIB:
            raise KubespokeError(
                f"stopped, as the machine has only {available:.1f} GiB of memory left; "
                "choose fewer --nodes, or stop other processes"
            )
        await asyncio.sleep(2)


def _used_gib() -> float:
    total, this = 0, psutil.Process()
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**30


def _available_gib() -> float:
    return float(psutil.virtual_memory().available / 2**30)


def draw(rows: Sequence[Row], titles: Mapping[str, str], file: Path) -> None:
    """One SVG, with a chart for each column that has a title, against the first column."""
    grid, across = leather.Grid(), next(iter(rows[0]))
    for column, title in titles.items():
        chart, points = leather.Chart(title), [(row[across], row[column]) for row in rows]
        top = max(float(value) for _, value in points)
        chart.add_y_scale(0, 1.1 * top or 1)
        if isinstance(points[0][0], str):
            chart.add_columns(points)
        else:
            chart.add_x_scale(0, 1.05 * float(points[-1][0]))
            chart.add_line(points, stroke_color="#1f77b4")
            chart.add_dots(points, fill_color="#1f77b4")
        chart.add_x_axis(name=across.replace("_", " "))
        grid.add_one(chart)
    grid.to_svg(str(file))
