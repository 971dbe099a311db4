"""What a part is asked to do, and what it finds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

FULL_SIZE = 7500
"""The size that most targets are stated for."""

Row = dict[str, float | str]


@dataclass(frozen=True, kw_only=True)
class Figure:
    name: str
    value: float
    unit: str
    target: float | None = None
    """The most that it may be. None where it is only reported."""

    @property
    def missed(self) -> bool:
        return self.target is not None and self.value > self.target

    def __str__(self) -> str:
        said = f"{self.name}: {self.value:.2f} {self.unit}"
        if self.target is None:
            return f"     {said}"
        return f"{'MISS' if self.missed else 'ok  '} {said} (at most {self.target:.4g})"


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A part adds to it as it goes, so that one that is cut short loses nothing."""

    sizes: Sequence[int]
    """Counts of nodes, in rising order."""
    hold_seconds: int
    renew_seconds: int
    scratch: Path
    say: Callable[[str], None]
    rows: list[Row] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)

    @property
    def largest(self) -> int:
        return self.sizes[-1]

    def find(self, name: str, value: float, unit: str, target: float | None = None) -> None:
        self.figures.append(Figure(name=name, value=value, unit=unit, target=target))

    def at_full_size(self, target: float) -> float | None:
        return target if self.largest == FULL_SIZE else None


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is a value that was seen."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def ratio(part: float, whole: float) -> float:
    """A processor's clock counts in hundredths of a second, so a tiny run can read as 0."""
    return part / max(whole, 0.01)
