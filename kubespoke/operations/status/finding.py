"""One thing that is wrong, or worth knowing."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Literal

Part = Literal["cluster", "api", "etcd", "monitor", "nodes"]
_NAMED = 3


@dataclass(frozen=True)
class Finding:
    severity: Literal["problem", "notice"]
    part: Part
    code: str
    """For programs. docs/status.md lists them, and they stay."""
    message: str
    fix: str | None = None


def some(names: Collection[str]) -> str:
    """A line stays a line with thousands of them."""
    shown = ", ".join(islice(sorted(names), _NAMED))
    return f"{shown} and {len(names) - _NAMED} more" if len(names) > _NAMED else shown


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
