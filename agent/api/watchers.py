"""Serves the open watches on Endpoints as a metric. Only the audit log says whose they are."""

import json
import os
import threading
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from prometheus_client.core import GaugeMetricFamily, Metric

from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from agent.metrics import serve_metrics

MAX_USERS = 50
# A server ends a watch within an hour, unless asked not to. One that crashes logs no end.
LONGEST_WATCH = 3600
_KUBERNETES_ITSELF = ("system:apiserver", "system:kube-controller-manager")


class Watches:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._file: BinaryIO | None = None
        self._open: dict[str, tuple[str, float]] = {}
        """By audit id, the user and the start."""

    def by_user(self, now: float) -> Counter[str]:
        for line in self._new_lines():
            # Most lines are about something else, and parsing them all would cost a core.
            if b'"resource":"endpoints"' in line and b'"verb":"watch"' in line:
                with suppress(ValueError, KeyError):  # a line that a crash cut short
                    self._note(line)
        self._open = {k: v for k, v in self._open.items() if now - v[1] < LONGEST_WATCH}
        return Counter(user for user, _ in self._open.values())

    def _note(self, line: bytes) -> None:
        event = json.loads(line)
        user = event.get("impersonatedUser", event["user"])["username"]
        if event["stage"] != "ResponseStarted":
            self._open.pop(event["auditID"], None)
        elif user not in _KUBERNETES_ITSELF:
            start = datetime.fromisoformat(event["stageTimestamp"]).timestamp()
            who = "system:nodes" if user.startswith("system:node:") else user
            self._open[event["auditID"]] = (who, start)

    def _new_lines(self) -> Iterator[bytes]:
        """The rest of the file that we have open, then its successor's lines if it was rotated."""
        if self._file:
            yield from _whole_lines(self._file)
        with suppress(FileNotFoundError):
            if not self._file or os.fstat(self._file.fileno()).st_ino != self._log.stat().st_ino:
                former, self._file = self._file, self._log.open("rb")
                if former:
                    former.close()
                yield from _whole_lines(self._file)


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    for line in file:
        if not line.endswith(b"\n"):
            file.seek(-len(line), os.SEEK_CUR)
            return
        yield line


def metric(watches: Counter[str]) -> Metric:
    gauge = GaugeMetricFamily("kubespoke_endpoints_watches", "Open watches", labels=["user"])
    for user, count in watches.most_common(MAX_USERS):
        # One name that is not valid UTF-8 must not fail the scrape.
        gauge.add_metric([user.encode(errors="replace").decode()], count)
    return gauge


def main(options: Namespace) -> None:
    watches, reading = Watches(options.log), threading.Lock()

    def scrape() -> list[Metric]:
        with reading:  # the first read of a long log outlasts a scrape
            return [metric(watches.by_user(time.time()))]

    serve_metrics(options, scrape)
    threading.Event().wait()


if __name__ == "__main__":
    run_daemon(main, flags(__doc__, **LISTEN_FLAGS, log=Path))
