"""How long work tells the operator what it does."""

from typing import Protocol


class Reporter(Protocol):
    def note(self, line: str) -> None:
        """A line that stays."""

    def progress(self, line: str) -> None:
        """A line that the next one replaces."""

    def done(self, line: str) -> None:
        """A step that has succeeded."""
