"""Writes the scheduler's go.mod and go.sum for a release of the plugin and one of Kubernetes.

    .venv/bin/python -m scripts.pin_scheduler v0.34.7 v1.34.4

Afterwards, list a new minor in infra/release/scheduler.py.
"""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from infra.release.go import go
from infra.release.scheduler import SOURCES

PLUGINS = "sigs.k8s.io/scheduler-plugins"


def pin(release: str, version: str, work: Path) -> None:
    def module_file(module: str) -> str:
        return Path(json.loads(go(work, "list", "-m", "-json", module))["GoMod"]).read_text()

    for source in SOURCES.glob("*.go"):
        shutil.copy(source, work)
    go(work, "mod", "init", "kubespoke/scheduler")
    theirs = module_file(f"{PLUGINS}@{release}")
    minor, patch = version.split(".")[1:]
    kubernetes = f"k8s.io/kubernetes@{version}"
    # Kubernetes asks for its own parts at v0.0.0, so whoever depends on it must pin each of them.
    parts = re.findall(r"(k8s\.io/\S+) => \./staging", module_file(kubernetes))
    go(
        work,
        *("mod", "edit", f"-go={re.findall(r'(?m)^go (.+)', theirs)[0]}"),
        *(f"-require={module}" for module in (kubernetes, f"{PLUGINS}@{release}")),
        f"-replace=k8s.io/kubernetes={kubernetes}",
        *(f"-replace={part}={part}@v0.{minor}.{patch}" for part in parts),
    )
    go(work, "mod", "tidy")
    (target := SOURCES / f"1.{minor}").mkdir(exist_ok=True)
    for name in ("go.mod", "go.sum"):
        shutil.copy(work / name, target)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        pin(sys.argv[1], sys.argv[2], Path(directory))
