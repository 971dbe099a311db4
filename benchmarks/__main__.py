"""Runs the named benchmarks, or all of them. Exits 1 if one misses its target."""

import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import (
    backups,
    commands,
    fresh_machine,
    full_size,
    gangs,
    healing,
    isolation,
    large_jobs,
    restarts,
    rollouts,
    teams,
)
from benchmarks.loadtest.parts import PARTS, Bench
from benchmarks.measuring import ROOT, Benchmark, Figure
from infra.errors import KubespokeError


def load_test(part: str, _: Path) -> Iterator[Figure]:
    """A part of `kubespoke sandbox bench`, at its full size."""
    yield from Bench(out=ROOT / "bench-results").run(part, lambda _: None)[0].figures


BENCHMARKS: dict[str, Benchmark] = {
    "check": commands.check,
    "verify": isolation.verify,
    "preview": commands.preview,
    "unreachable": commands.unreachable,
    "gangs": gangs.gangs,
    "detection": restarts.detection,
    "restart": restarts.restart,
    "restart-watches": partial(restarts.restart, sizes=(256, 1024), own_signals=True),
    "replay": restarts.replay,
    "large-jobs": partial(large_jobs.large_jobs, native=True),
    "large-jobs-coscheduling": partial(large_jobs.large_jobs, native=False),
    "full-size": full_size.full_size,
    "teams": teams.teams,
    "teams-without-quotas": partial(teams.teams, quotas=False),
    **{part: partial(load_test, part) for part in PARTS},
    "backup": backups.backup_and_restore,
    "healing": healing.healing,
    "rollout": rollouts.idle,
    "demo": fresh_machine.demo,
    "test": fresh_machine.test,
}


def main(names: list[str]) -> int:
    if unknown := set(names) - BENCHMARKS.keys():
        print(f"No benchmark {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
        return 2
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    missed = False
    for name in names or BENCHMARKS:
        # Not /tmp, which may be in memory: a sandbox keeps its disks here.
        with tempfile.TemporaryDirectory(prefix="kubespoke-bench-", dir="/var/tmp") as scratch:
            for figure in BENCHMARKS[name](Path(scratch)):
                print(figure, flush=True)
                missed |= figure.missed
    return int(missed)


try:
    sys.exit(main(sys.argv[1:]))
except KubespokeError as error:
    sys.exit(str(error))
