"""Waiting for a condition, never for ever."""

import time
from collections.abc import Callable
from typing import TypeVar

from infra.errors import KubespokeError

T = TypeVar("T")


def wait_for(
    what: str, condition: Callable[[], T | None], seconds: float = 30, *, interval: float = 0.02
) -> T:
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise KubespokeError(f"waited {seconds:.0f} s in vain for {what}")
        time.sleep(interval)
    return value
