"""Waiting for a condition, with a timeout."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def poll(seconds: float, interval: float = 1) -> Iterator[None]:
    """Yields at once and then every `interval`, and ends when `seconds` have passed."""
    deadline = time.monotonic() + seconds
    yield
    while time.monotonic() < deadline:
        time.sleep(interval)
        yield


def retry(
    call: Callable[[], T], failure: type[Exception], seconds: float, interval: float = 1
) -> T:
    """Raises only the failure of one last try, after `seconds`."""
    for _ in poll(seconds, interval):
        with suppress(failure):
            return call()
    return call()
