"""The benchmark's parts, and how one is run and recorded."""

import asyncio
import json
import os
import platform
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from benchmarks.loadtest.connections import make_room_for
from benchmarks.loadtest.endpoints import endpoints
from benchmarks.loadtest.events import events
from benchmarks.loadtest.joins import joins
from benchmarks.loadtest.memory import default_limit_gib, guard_memory
from benchmarks.loadtest.plots import draw
from benchmarks.loadtest.report import Trial
from benchmarks.loadtest.scale import baseline, scale
from benchmarks.loadtest.waiting import beside
from benchmarks.loadtest.watchers import watchers
from infra.errors import BadInputError, KubespokeError
from infra.files import write_file

FORMAT = 1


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
PARTS = {
    "scale": Part(scale, _GROWTH),
    "baseline": Part(baseline, _GROWTH),
    "endpoints": Part(endpoints, _BYTES),
    "events": Part(events, _P99 | {"main_store_growth_mib": "Growth of the main store, MiB"}),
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
