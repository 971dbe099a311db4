"""Waiting for a condition, with a timeout."""

import random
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


def back_off(failures: int) -> None:
    """At random, or all who were turned away together would come back together."""
    time.sleep(random.uniform(0, 2 ** (failures - 1)))
