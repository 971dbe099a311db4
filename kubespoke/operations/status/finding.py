"""One thing that is wrong, or worth knowing."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import Literal

_UNDER_WAY = ("refreshing", "server-starting", "server-leaving", "outdated-template", "behind-spec")
_NAMED = 3


@dataclass(frozen=True)
class Finding:
    severity: Literal["problem", "notice"]
    part: str
    """`cluster`, `etcd`, `nodes`, or another role's name."""
    code: str
    """For programs. docs/status.md lists them, and they stay."""
    message: str
    fix: str | None = None

    @property
    def under_way(self) -> bool:
        """Hosts are coming or going, or have yet to take up their spec."""
        return self.code in _UNDER_WAY


def some(names: Collection[str]) -> str:
    """A line stays a line with thousands of them."""
    shown = ", ".join(islice(sorted(names), _NAMED))
    return f"{shown} and {len(names) - _NAMED} more" if len(names) > _NAMED else shown


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
