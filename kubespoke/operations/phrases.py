"""Counts and lists as a message says them."""

from collections.abc import Collection
from itertools import islice

_NAMED = 3


def some(names: Collection[str]) -> str:
    """A line stays a line with thousands of them."""
    shown = ", ".join(islice(sorted(names), _NAMED))
    return f"{shown} and {len(names) - _NAMED} more" if len(names) > _NAMED else shown


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
