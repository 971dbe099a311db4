"""The parts of `kubespoke sandbox bench`, at their full size."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.loadtest.parts import PARTS, Bench
from benchmarks.measuring import ROOT, Benchmark, Figure
from infra.errors import KubespokeError


def _figures(part: str, _: Path) -> Iterator[Figure]:
    try:
        yield from Bench(out=ROOT / "bench-results").run(part, lambda _: None)[0].figures
    except KubespokeError as error:
        sys.exit(f"{part}: {error}")


BENCHMARKS: dict[str, Benchmark] = {part: partial(_figures, part) for part in PARTS}
