"""Collects problems, and traces each from the field that has it to the line that caused it."""

from collections.abc import Hashable

from infra.fleet.document import Node
from infra.fleet.problems import Place, Problem, shown

FieldPath = tuple[str | int, ...]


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
