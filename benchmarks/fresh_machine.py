"""The two set-up-free commands, in a new copy of the project with empty caches."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measuring import ROOT, Figure, memory_samples, seconds


def demo(scratch: Path) -> Iterator[Figure]:
    def minutes() -> float:
        try:
            return seconds("make", "demo", cwd=project, env=env) / 60
        finally:
            seconds(project / ".venv/bin/kubespoke", "sandbox", "down", env=env)

    project, env = _fresh(scratch)
    yield Figure(name="make demo, cold", value=minutes(), target=5, unit="min")
    with memory_samples() as samples:  # not beside the first run, since it takes CPU time
        warm = minutes()
    yield Figure(name="make demo, warm", value=warm, target=5, unit="min")
    yield Figure(name="make demo, peak memory", value=max(samples), target=8, unit="GiB")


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
