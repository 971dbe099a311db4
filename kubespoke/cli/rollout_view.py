"""A rollout as it goes: a log, under it each stack's stage on a terminal, or lines of JSON."""

from __future__ import annotations

import json
import sys
import threading
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from kubespoke.cli.escaping import escaped

if TYPE_CHECKING:
    from kubespoke.operations.rollout.interfaces import Event

FORMAT = 1
_STYLES = {"done": "green", "unchanged": "green", "failed": "red", "failure": "red"}


class View:
    def __init__(self, *, as_json: bool, yes: bool) -> None:
        self._as_json, self._yes = as_json, yes
        self._console = Console(soft_wrap=True, stderr=as_json)
        self._rows: dict[str, tuple[str, str]] = {}
        self._speaking = threading.Lock()
        self.live = Live(
            console=self._console,
            get_renderable=self._table,
            transient=True,
            redirect_stdout=False,
        )

    def tell(self, event: Event) -> None:
        self._rows[event.stack] = event.stage, ""
        with self._speaking:
            if self._as_json:
                about = {"stack": event.stack, "stage": event.stage, "message": event.message}
                self.emit("stage", **about, **event.details)
            elif event.stage != "waiting":
                heading = f"{datetime.now(UTC):%T} {event.stack} {event.stage}"
                lines = "".join(f"\n    {escaped(line)}" for line in event.message.splitlines())
                self._console.print(Text.assemble((heading, _STYLES.get(event.stage, "")), lines))

    def progress(self, stack: str, line: str) -> None:
        self._rows[stack] = self._rows.get(stack, ("", ""))[0], line

    def agrees(self, question: str, *, dangerous: bool) -> bool:
        """--yes answers for a dangerous change, but not for the approvals that were asked for."""
        if dangerous and self._yes:
            return True
        with self._speaking:
            self.live.stop()
            print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
            answer = sys.stdin.readline()
            self.live.start()
        return answer.strip().lower() in ("y", "yes")

    def emit(self, kind: str, **fields: Any) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        print(json.dumps({"format": FORMAT, "event": kind, "time": time, **fields}), flush=True)

    def _table(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for stack, (stage, line) in list(self._rows.items()):
            detail = Text(escaped(line), "dim", no_wrap=True, overflow="ellipsis")
            table.add_row(stack, Text(stage, _STYLES.get(stage, "bold")), detail)
        return table
