"""Progress for long work: a spinner on a terminal, and plain lines in a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.status import Status
from rich.text import Text

from kubespoke.cli.escaping import escaped_lines


class ConsoleReporter:
    def __init__(self, console: Console, status: Status) -> None:
        self._console = console
        self._status = status

    def note(self, line: str) -> None:
        self._console.print(Text(escaped_lines(line)))

    def command(self, line: str) -> None:
        self._console.print(Text(f"$ {line}", "bold"))
        self.progress("starting")

    def progress(self, line: str) -> None:
        self._status.update(Text(escaped_lines(line), "dim"))

    def done(self, line: str) -> None:
        self._console.print(Text.assemble(("  ok ", "green"), escaped_lines(line)))
        self.progress("")

    @contextmanager
    def paused(self) -> Iterator[Console]:
        """For a question, which the spinner would draw over."""
        self._status.stop()
        yield self._console
        self._status.start()


@contextmanager
def reporting(doing: str = "", *, stderr: bool = False) -> Iterator[ConsoleReporter]:
    """`stderr` leaves standard output to the result."""
    console = Console(soft_wrap=True, stderr=stderr)
    with console.status(doing) as status:
        yield ConsoleReporter(console, status)
