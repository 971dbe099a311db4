"""Waiting for a condition, with a deadline."""

import time
from collections.abc import Iterator


def poll(seconds: float, interval: float = 1) -> Iterator[None]:
    """Yields at once, and again after each `interval`, until `seconds` have passed.

    The loop's body returns on success, and the code after the loop reports the timeout.
    """
    deadline = time.monotonic() + seconds
    yield
    while time.monotonic() < deadline:
        time.sleep(interval)
        yield
