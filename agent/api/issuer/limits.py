"""How much the issuer takes on. All callers have the NLB's addresses, so none is counted."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from agent.api.issuer.checks import RefusalError

WINDOW_SECONDS = 10


class Limits:
    """Rates are requests in a window. Nothing waits in a queue: one too many is told at once."""

    def __init__(self, rate: int, rate_per_key: int, concurrency: int) -> None:
        self._rate, self._rate_per_key, self._concurrency = rate, rate_per_key, concurrency
        self._window_ends = 0.0
        self._by_key: Counter[str] = Counter()
        self._running = 0

    @contextmanager
    def admit(self, access_key: str) -> Iterator[None]:
        now = time.monotonic()
        if now >= self._window_ends:
            self._window_ends = now + WINDOW_SECONDS
            self._by_key.clear()
        wait = math.ceil(self._window_ends - now)
        # Refused requests are not counted, so one runaway script leaves the rest to the others.
        if self._by_key[access_key] >= self._rate_per_key:
            limit = f"{self._rate_per_key} requests in {WINDOW_SECONDS} s from one access key"
            raise _too_many("rate-limited", limit, wait)
        if self._by_key.total() >= self._rate:
            raise _too_many("rate-limited", f"{self._rate} requests in {WINDOW_SECONDS} s", wait)
        if self._running >= self._concurrency:
            raise _too_many("busy", f"{self._concurrency} requests at a time", 1)
        self._by_key[access_key] += 1
        self._running += 1
        try:
            yield
        finally:
            self._running -= 1


def _too_many(reason: str, limit: str, wait: int) -> RefusalError:
    message = f"the issuer takes at most {limit}; try again in {wait} s"
    return RefusalError(429, reason, message, retry_after=wait)
