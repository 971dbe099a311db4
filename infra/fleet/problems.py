"""What is wrong with a fleet file, and where."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from infra.errors import BadInputError


@dataclass(frozen=True, kw_only=True, order=True)
class Place:
    """Where something was typed, which for an inherited value is not where it is used."""

    line: int = 0
    """From 1; 0 stands for the file as a whole, or for a fleet that was given as a mapping."""
    column: int = 0
    field: str = ""

    def __str__(self) -> str:
        return f"line {self.line}" if self.line else self.field


@dataclass(frozen=True, kw_only=True, order=True)
class Problem:
    place: Place
    message: str
    """The value, the cause and, after a semicolon, the fix."""


class FleetError(BadInputError):
    """Every problem in a fleet file, one a line, in the file's order."""

    def __init__(self, path: Path | None, problems: Iterable[Problem]) -> None:
        """A mapping has no path."""
        self.path = path
        self.problems = sorted(problems)
        nearby = path and path.is_relative_to(Path.cwd()) and os.path.relpath(path)
        name = str(nearby or path or "<fleet>")
        super().__init__("\n".join(_line(name, problem) for problem in self.problems))


class FatalProblemError(Exception):
    """A problem after which the rest of the file cannot be trusted to mean anything."""

    def __init__(self, message: str, place: Place | None = None) -> None:
        self.problem = Problem(place=place or Place(), message=message)


def shown(text: str) -> str:
    """Typed text made fit for one line of a terminal, with invisible characters spelled out."""
    if not text or text != text.strip() or not text.isprintable():
        text = repr(text)
    return text if len(text) <= 70 else f"{text[:67]}..."


def _line(name: str, problem: Problem) -> str:
    place = problem.place
    where = f"{name}:{place.line}" if place.line else name
    return f"{where} {place.field}".rstrip() + f": {problem.message}"
