"""YAML as a tree of typed text that remembers where each value was written.

The tree is built from the parser's events, so YAML never guesses a type (`1.30` is not 1.3, nor
`no` false), and a file that nests or expands without end is stopped while it is being read.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError

from infra.fleet.problems import FatalProblemError, Place, Problem, shown

MAX_DEPTH = 20
MAX_VALUES = 100_000
MAX_CHARACTERS = 5_000_000
_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True, kw_only=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    place: Place
    key_place: Place
    """Differs from `place` for an alias: its key is here, and its value at the anchor."""

    @property
    def children(self) -> "dict[str, Node]":
        return self.value if isinstance(self.value, dict) else {}

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value


def parse(text: str) -> tuple[Node, list[Problem]]:
    """The file's one document, and the problems that did not stop it from being read."""
    # The C parser is seven times as fast, but refuses some valid YAML, such as `{url: https://x}`.
    with suppress(MarkedYAMLError):
        return _parse(text, pure=False)
    try:
        return _parse(text, pure=True)
    except MarkedYAMLError as error:
        cause = " ".join(filter(None, (error.problem, error.context)))
        start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise FatalProblemError(
            f"not valid YAML ({cause}{start}); check brackets and quotes, and indent with spaces",
            Place(line=error.problem_mark.line + 1),
        ) from None


def _parse(text: str, *, pure: bool) -> tuple[Node, list[Problem]]:
    reader = _Reader(_events(text, pure=pure))
    documents = [node for node in reader.documents() if node.value is not None]
    if not documents:
        raise FatalProblemError("is empty; `kubespoke init DIR` writes a fleet file to start from")
    if len(documents) > 1:
        place = documents[1].place
        raise FatalProblemError("a second YAML document starts; keep one fleet a file", place)
    return documents[0], reader.problems


def _events(text: str, *, pure: bool) -> Iterator[Any]:
    try:
        yield from YAML(typ="safe", pure=pure).parse(text)
    except (AssertionError, OverflowError, ValueError):  # how the parser fails on these two
        raise FatalProblemError("has a bad %YAML line or \\U escape; remove it") from None


@dataclass(frozen=True, kw_only=True)
class _Anchor:
    node: Node
    values: int
    characters: int
    height: int


class _Reader:
    def __init__(self, stream: Iterator[Any]) -> None:
        self.problems: list[Problem] = []
        self._events = stream
        self._anchors: dict[str, _Anchor] = {}
        # The size that the document has so far, with its aliases written out.
        self._values = self._characters = self._deepest = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                yield self._node(event, _place(event, ""), 0)

    def _node(self, event: Any, key: Place, depth: int) -> Node:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, key, depth)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._anchors.pop(event.anchor, None)
        self._deepest = 0
        self._grow(key, 1, len(getattr(event, "value", "")), depth)
        if event.tag and not str(event.tag).startswith("tag:yaml.org,2002:"):
            self._report(key, f"{shown(str(event.tag))} is a YAML tag; remove it or add quotes")

        if isinstance(event, events.MappingStartEvent):
            node = Node(value=self._mapping(key.field, depth + 1), place=key, key_place=key)
        elif isinstance(event, events.SequenceStartEvent):
            items = [self._node(e, _place(e, key.field), depth + 1) for e in self._until_end()]
            node = Node(value=items, place=key, key_place=key)
        elif not event.style and event.value in _NULLS:
            node = Node(value=None, place=key, key_place=key)
        else:
            node = Node(value=event.value, place=_place(event, key.field), key_place=key)

        if event.anchor:
            self._anchors[event.anchor] = _Anchor(
                node=node,
                values=self._values - values,
                characters=self._characters - characters,
                height=self._deepest - depth,
            )
        self._deepest = max(self._deepest, deepest)
        return node

    def _alias(self, event: Any, key: Place, depth: int) -> Node:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            name = shown(event.anchor)
            raise FatalProblemError(
                f"*{name} refers to itself or to nothing; define &{name} above, outside this value",
                _place(event, key.field),
            )
        self._grow(key, anchor.values, anchor.characters, depth + anchor.height)
        return replace(anchor.node, key_place=key)

    def _mapping(self, parent: str, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for event in self._until_end():
            key_node = self._node(event, _place(event, parent), depth)
            key = event.value if isinstance(event, events.ScalarEvent) else key_node.value
            if not isinstance(key, str):
                raise FatalProblemError("a key is not text; write `key: value`", key_node.key_place)
            place = _place(event, f"{parent}.{shown(key)}" if parent else shown(key))
            # What is merged in belongs to the parent, so `<<` is no part of its field's name.
            owner = replace(place, field=parent) if key == "<<" else place
            node = self._node(next(self._events), owner, depth)
            if (first := own.setdefault(key, node)) is not node:
                line = first.key_place.line
                self._report(place, f"{shown(key)} is repeated from line {line}; keep one")
        return self._merged(own.pop("<<")) | own if "<<" in own else own

    def _merged(self, merge: Node) -> dict[str, Node]:
        sources = merge.value if isinstance(merge.value, list) else [merge]
        if not all(isinstance(source.value, dict) for source in sources):
            self._report(merge.key_place, "<< merges only mappings; write `<<: *anchor` of one")
        return {key: node for source in reversed(sources) for key, node in source.children.items()}

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            yield event

    def _grow(self, place: Place, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            message = f"nests more than {MAX_DEPTH} levels deep; no fleet file needs to"
            raise FatalProblemError(message, Place(line=place.line))
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            message = "grows too large with its aliases written out; remove aliases of aliases"
            raise FatalProblemError(message, Place(line=place.line))

    def _report(self, place: Place, message: str) -> None:
        self.problems.append(Problem(place=place, message=message))


def _place(event: Any, field: str) -> Place:
    return Place(line=event.start_mark.line + 1, column=event.start_mark.column, field=field)
