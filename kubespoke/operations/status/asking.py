"""Many questions at once, under one deadline."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic, TypeVar

from infra.errors import KubespokeError
from kubespoke.operations.clients.https import HubUnreachableError, UnresolvedNameError

T = TypeVar("T")


@dataclass(frozen=True)
class Unknown:
    """Stands in for an answer that did not come."""

    why: str


SILENT = Unknown("no answer")


class Inquiry:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(self._deadline - time.monotonic(), 0.001)

    @property
    def for_one(self) -> float:
        """For one host, so that time is left to ask about what it said."""
        return min(self._seconds * 0.6, self.left)

    def ask(self, question: Callable[..., T], *arguments: object) -> "Answer[T]":
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(question(*arguments))
            except Exception as error:  # one source's nonsense must not cost the whole report
                future.set_exception(error)

        # An executor's thread would hold up the exit.
        threading.Thread(target=run, daemon=True).start()
        return Answer(self, future)


@dataclass(frozen=True)
class Answer(Generic[T]):
    inquiry: Inquiry
    future: Future[T]

    def get(self) -> T | Unknown:
        try:
            return self.need()
        except UnresolvedNameError as error:
            return Unknown(str(error))
        except (TimeoutError, HubUnreachableError):
            # Whether the VPN or the host is at fault shows only beside the other answers.
            return SILENT
        except KubespokeError as error:
            return Unknown(str(error))
        except Exception as error:
            return Unknown(repr(error))

    def otherwise(self, default: T) -> T:
        """For a detail that only explains what another answer shows."""
        return default if isinstance(answer := self.get(), Unknown) else answer

    def need(self) -> T:
        """For another question, which then fails as this one did."""
        return self.future.result(self.inquiry.left)
