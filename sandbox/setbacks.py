"""One failing host or poll must stop nothing else, and must not flood the log."""

import logging
import time
from collections.abc import Callable
from typing import ParamSpec

P = ParamSpec("P")

RETRY_SECONDS = 2


class Setbacks:
    def __init__(self) -> None:
        self._last: dict[str, tuple[float, str]] = {}

    def attempt(self, subject: str, work: Callable[P, object], *a: P.args, **k: P.kwargs) -> None:
        retry_at, last_error = self._last.get(subject, (0, ""))
        if time.monotonic() < retry_at:
            return
        try:
            work(*a, **k)
            self._last.pop(subject, None)
        except Exception as error:
            if repr(error) != last_error:
                logging.exception("%s failed, and will be tried again", subject)
            self._last[subject] = (time.monotonic() + RETRY_SECONDS, repr(error))
