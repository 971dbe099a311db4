"""The two set-up-free commands, in a new copy of the project with empty caches."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import ROOT, Figure, memory_samples, seconds


def demo(scratch: Path) -> Iterator[Figure]:
    project, env = _fresh(scratch)
    peak = 0.0
    for cache, minutes in (("cold", 8), ("warm", 5)):
        try:
            with memory_samples() as samples:
                taken = seconds("make", "demo", cwd=project, env=env)
        finally:
            seconds(project / ".venv/bin/kubespoke", "sandbox", "down", env=env)
        peak = max(peak, *samples)
        yield Figure(name=f"make demo, {cache}", value=taken / 60, target=minutes, unit="min")
    yield Figure(name="make demo, peak memory", value=peak, target=8, unit="GiB")


def test(scratch: Path) -> Iterator[Figure]:
    project, env = _fresh(scratch)
    taken = seconds("make", "test", cwd=project, env=env)
    yield Figure(name="make test, cold", value=taken / 60, target=5, unit="min")


def _fresh(scratch: Path) -> tuple[Path, dict[str, str]]:
    project = scratch / "project"
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, project / name)
    return project, os.environ | {
        "KUBESPOKE_CACHE": str(scratch / "cache"),
        "KUBESPOKE_SANDBOX": str(scratch / "sandbox"),
        "UV_CACHE_DIR": str(scratch / "uv"),
    }
