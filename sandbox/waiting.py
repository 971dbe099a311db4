"""Waiting for a condition, never for ever."""

import asyncio
import time
from collections.abc import Awaitable, Callable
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
            raise _timed_out(what, seconds)
        time.sleep(interval)
    return value


async def until(what: str, condition: Callable[[], Awaitable[bool]], seconds: float) -> None:
    """`wait_for` in an event loop, where the load tests run."""
    deadline = time.monotonic() + seconds
    while not await condition():
        if time.monotonic() > deadline:
            raise _timed_out(what, seconds, "; try fewer nodes, or an idle machine")
        await asyncio.sleep(0.2)


def _timed_out(what: str, seconds: float, fix: str = "") -> KubespokeError:
    return KubespokeError(f"waited {seconds:.0f} s in vain for {what}{fix}")
