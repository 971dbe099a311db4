"""Runs the named benchmarks, or all of them. Exits 1 if one misses its target."""

import os
import platform
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    backups,
    commands,
    fresh_machine,
    gangs,
    healing,
    isolation,
    load,
    rollouts,
)
from benchmarks.measuring import Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    "check": commands.check,
    "verify": isolation.verify,
    "preview": commands.preview,
    "unreachable": commands.unreachable,
    "gangs": gangs.gangs,
    **load.BENCHMARKS,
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


sys.exit(main(sys.argv[1:]))
