"""The gang scheduler: which Kubernetes versions have one, and its build."""

import errno
import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from infra.errors import KubespokeError
from infra.release.downloads import cache_directory, make_once
from infra.release.go import GO_VERSION, go

SOURCES = Path(__file__).parents[2] / "control_plane/scheduler"

MINORS = (33, 34)
"""Those that have a folder in SOURCES."""
# A scheduler may be one minor older than its API server, and never newer.
OLDEST_MINOR, NEWEST_MINOR = MINORS[0], MINORS[-1] + 1

_BUILD = ("build", "-v", "-mod=readonly", "-ldflags=-s -w")


@dataclass(frozen=True)
class Scheduler:
    minor: int

    @cached_property
    def sources(self) -> dict[str, str]:
        patterns = ("*.go", f"1.{self.minor}/*.go", f"1.{self.minor}/go.*")
        paths = (path for pattern in patterns for path in sorted(SOURCES.glob(pattern)))
        return {path.name: path.read_text(encoding="utf-8") for path in paths}

    @property
    def key(self) -> str:
        """Where it is in a bucket: a hash of its inputs, so naming it builds nothing."""
        inputs = "\0".join((GO_VERSION, *_BUILD, *self.sources.values()))
        digest = hashlib.sha256(inputs.encode()).hexdigest()
        return f"release/{digest[:16]}/gang-scheduler-1.{self.minor}"

    def build(self, watch: Callable[[str], None] | None = None) -> Path:
        """The program, built unless the cache has it. `watch` is told each module and package."""
        return make_once(cache_directory() / self.key, lambda target: self._compile(target, watch))

    def _compile(self, target: Path, watch: Callable[[str], None] | None) -> None:
        with tempfile.TemporaryDirectory() as work:
            for name, text in self.sources.items():
                Path(work, name).write_text(text, encoding="utf-8")
            try:
                go(Path(work), *_BUILD, "-o", str(target), watch=watch)
            except KubespokeError as error:
                if (full := os.strerror(errno.ENOSPC)).lower() in str(error):
                    raise OSError(errno.ENOSPC, full) from error
                raise KubespokeError(
                    f"cannot build the gang scheduler for Kubernetes 1.{self.minor}: {error}\n"
                    "Its one-time build needs a Go module proxy (GOPROXY). "
                    "Or write `gang_scheduling: false`"
                ) from error


def scheduler_for(kubernetes: str) -> Scheduler | None:
    minor = int(kubernetes.split(".")[1])
    return next((Scheduler(each) for each in (minor, minor - 1) if each in MINORS), None)
