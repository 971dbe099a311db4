"""Collects problems, puts pydantic's into our words, and traces each to its line."""

from collections.abc import Hashable
from difflib import get_close_matches
from types import UnionType
from typing import Any, cast, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from infra.fleet.addons import Cache, GuardRails
from infra.fleet.company import Iam
from infra.fleet.file import Node
from infra.fleet.model import Cluster, ControlPlane, Fleet, Hub
from infra.fleet.pools import Pool
from infra.fleet.problems import Place, Problem, shown
from infra.fleet.section import Section

FieldPath = tuple[str | int, ...]

_HOMES: dict[type[Section], str] = {
    Cluster: "in a cluster or under defaults",
    ControlPlane: "under a cluster's control_plane",
    Pool: "in a pool",
    GuardRails: "under a cluster's guard_rails",
    Cache: "under a cluster's cache",
    Hub: "under hub",
    Iam: "under iam",
    Fleet: "at the top of the file",
}


def dotted(path: FieldPath) -> str:
    return ".".join(shown(part) for part in path if isinstance(part, str))


class Report:
    def __init__(self, root: Node) -> None:
        self._root = root
        self._problems: dict[Hashable, Problem] = {}

    @property
    def problems(self) -> list[Problem]:
        return list(self._problems.values())

    def value(self, path: FieldPath, message: str, *, cause: Hashable = None) -> None:
        """Blames a value, once for each cause however many clusters inherit it.

        The message serves as the cause, unless its wording depends on the cluster.
        """
        place, node = self._find(path)
        if node and isinstance(node.value, str):
            message = f"{shown(node.value)} {message}"
        self._add(place, message, cause)

    def key(self, path: FieldPath, message: str) -> None:
        place, node = self._find(path)
        self._add(node.key_place if node else place, f"{shown(str(path[-1]))} {message}", None)

    def place(self, path: FieldPath) -> Place:
        return self._find(path)[0]

    def is_written(self, path: FieldPath) -> bool:
        return self._find(path)[1] is not None

    def _add(self, place: Place, message: str, cause: Hashable) -> None:
        self._problems.setdefault((place, cause or message), Problem(place=place, message=message))

    def _find(self, path: FieldPath) -> tuple[Place, Node | None]:
        """A field that is not written takes the line of the nearest section that is."""
        node = self._root
        for index, part in enumerate(path):
            if isinstance(part, int) and isinstance(node.value, list):
                node = node.value[part]
            elif isinstance(part, str) and part in node.children:
                node = node.children[part]
            else:
                field = f"{node.place.field}.{dotted(path[index:])}".lstrip(".")
                return Place(line=node.place.line, column=node.place.column, field=field), None
        return node.place, node


def report_shape(error: ValidationError, report: Report, *, defaults: bool = False) -> None:
    prefix = ("defaults",) if defaults else ()
    meant: set[FieldPath] = set()
    missing: list[FieldPath] = []
    for found in error.errors(include_url=False):
        path = (*prefix, *found["loc"])
        if found["type"] == "missing":
            missing.append(path)
        elif found["type"] == "extra_forbidden":
            fix, key = _for_unknown(str(path[-1]), _section_at(path[:-1]))
            report.key(path, f"is not a known key here; {fix}")
            meant.add((*path[:-1], key))
        elif path[-1] == "[key]":
            report.key(path[:-1], _refusal(found))
        else:
            report.value(path, _refusal(found))
    for path in missing:
        # Defaults need not be complete, and a misspelt key is one mistake, not two.
        if not defaults and path not in meant:
            shared = path[0] == "clusters" and path[2:] in (("kubernetes",), ("image",))
            report.value(path, f"is missing; add it{' here or under defaults' if shared else ''}")


def _refusal(found: ErrorDetails) -> str:
    if found["type"] == "value_error":
        return str(found["ctx"]["error"])
    if found["type"] == "tuple_type":
        return "is not a list; write it as [first, second]"
    return "is not a mapping; write `key: value` lines, indented and without dashes"


def _for_unknown(key: str, section: type[Section]) -> tuple[str, str]:
    """The fix, and the key that was probably meant."""
    known = [*section.model_fields, *(["defaults"] if section is Fleet else [])]
    homes = [home for other, home in _HOMES.items() if key in other.model_fields]
    if close := get_close_matches(key.lower()[:70], known, n=1, cutoff=0.85 if homes else 0.6):
        return f"did you mean {close[0]}?", close[0]
    return f"it belongs {homes[0]}" if homes else f"the keys are {', '.join(known)}", key


def _section_at(path: FieldPath) -> type[Section]:
    section: Any = Fleet
    parts = iter(path)
    for part in parts:
        section = Cluster if part == "defaults" else section.model_fields[part].annotation
        if isinstance(section, UnionType):  # a section that may be left out
            section = get_args(section)[0]
        elif entries := get_args(section):  # a mapping from names to sections: skip the name
            section = (get_args(entries[1]) or entries[1:])[0]  # without its annotations
            next(parts)
    return cast(type[Section], section)
