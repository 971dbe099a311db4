"""Figures, and the ways to take them."""

import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.loadtest.report import Figure as Figure

ROOT = Path(__file__).parent.parent


Benchmark = Callable[[Path], Iterator[Figure]]
"""Given a scratch directory."""


def seconds(
    *argv: str | Path, cwd: Path = ROOT, env: Mapping[str, str] | None = None, refusal: str = ""
) -> float:
    """The wall time of a command, which must succeed, or else fail with `refusal`."""
    started = time.monotonic()
    result = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True, check=False)
    if bool(result.returncode) != bool(refusal) or refusal not in result.stderr:
        sys.exit(f"{' '.join(map(str, argv))} went wrong:\n{result.stdout[-4000:]}{result.stderr}")
    return time.monotonic() - started


@contextmanager
def profile() -> Iterator[dict[str, float]]:
    """Afterwards, the seconds of CPU that this process and its children took, the most first."""

    def used() -> Counter[str]:
        milliseconds = Counter[str]()
        for process in (this := psutil.Process(), *this.children(recursive=True)):
            with suppress(psutil.Error):
                argv = process.cmdline()
                name = argv[argv.index("-m") + 1] if "-m" in argv else process.name()
                name = "the simulation" if process == this else name
                milliseconds[name] += round(1000 * sum(process.cpu_times()[:2]))
        return milliseconds

    before, seconds = used(), dict[str, float]()
    yield seconds
    seconds |= {name: ms / 1000 for name, ms in (used() - before).most_common() if ms >= 500}


@contextmanager
def memory_samples() -> Iterator[list[float]]:
    """Every second, the GiB in use (as PSS) by all processes that are newer than this block."""
    older, samples, done = set(psutil.process_iter()), list[float](), threading.Event()

    def sample() -> None:
        while not done.wait(1):
            total = 0
            for process in set(psutil.process_iter()) - older:
                with suppress(psutil.Error):
                    total += process.memory_full_info().pss
            samples.append(total / 2**30)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        done.set()
        sampler.join()
