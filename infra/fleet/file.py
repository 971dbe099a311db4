"""Finds the fleet file, and parses it into a tree that remembers where each value was written.

The tree is built from the parser's events, so YAML never guesses a type (`1.30` is not 1.3, nor
`no` false), and a file that nests or expands without end is stopped while it is being read.
A fleet that is given as a mapping is written as JSON, and then takes the same path.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from infra.fleet.problems import FatalProblemError, Place, Problem, shown

FLEET_VARIABLE = "KUBESPOKE_FLEET"
MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000
MAX_CHARACTERS = 5_000_000

FleetSource = str | Path | Mapping[str, Any]
"""A fleet file's path, or a mapping with the keys of a fleet file."""

_NULLS = ("", "~", "null", "Null", "NULL")
_LINE_BREAK = re.compile(r"\r\n?|\n")
_TOO_DEEP = f"nests more than {MAX_DEPTH} levels deep; no fleet needs to"
# Text pasted from a web page has these, and YAML takes them for letters.
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
_HAS_NO_BREAK_SPACE = "has a no-break space (U+00A0); replace each with a plain space"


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


@dataclass(frozen=True, kw_only=True)
class Document:
    text: str
    root: Node
    problems: tuple[Problem, ...]
    """Those that did not stop it from being read."""


def find_fleet_file(path: str | Path | None = None) -> Path:
    """The argument, else $KUBESPOKE_FLEET, else fleet.yaml of the nearest Pulumi project."""
    if chosen := path or os.environ.get(FLEET_VARIABLE):
        return Path(chosen).absolute()
    return (nearest_project(Path.cwd()) or Path.cwd()) / "fleet.yaml"


def nearest_project(start: Path) -> Path | None:
    """The folder with a Pulumi.yaml, here or above."""
    return next(
        (each for each in (start, *start.parents) if (each / "Pulumi.yaml").is_file()), None
    )


def read_document(source: FleetSource | None) -> Document:
    if not isinstance(source, Mapping):
        return parse(_read_bytes(find_fleet_file(source)))
    text = json.dumps(_as_json(source, ()), ensure_ascii=False)
    # It is all on one line, and line 0 is never shown.
    return parse(text.encode(errors="surrogatepass"), first_line=0)


def read_text(source: FleetSource | None) -> str:
    """The text of a fleet file that `load_fleet` has accepted, or JSON for a mapping."""
    return read_document(source).text


# A rollout takes each cluster's settings from the same text, which may need a second to parse.
@lru_cache(maxsize=8)
def parse(data: bytes, first_line: int = 1) -> Document:
    # Not the C parser, which refuses some valid YAML, such as `{url: https://x}`.
    yaml = YAML(typ="safe", pure=True)
    reader = _Reader(yaml.parse(data), first_line)
    try:
        documents = [node for node in reader.documents() if node.value is not None]
    except ReaderError as error:
        raise _not_text(error, data, yaml.reader.encoding, first_line) from None
    except MarkedYAMLError as error:
        raise _not_yaml(error, data.decode(reader.encoding), first_line) from None
    except (AssertionError, OverflowError, ValueError):  # how the parser fails on these two
        raise FatalProblemError("has a bad %YAML line or \\U escape; remove it") from None
    if not documents:
        raise FatalProblemError("is empty; `kubespoke init DIR` writes a fleet file to start from")
    if len(documents) > 1:
        place = documents[1].place
        raise FatalProblemError("a second YAML document starts; keep one fleet a file", place)
    text = data.decode(reader.encoding)
    return Document(text=text, root=documents[0], problems=tuple(reader.problems))


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise FatalProblemError(
            "no such file; name one with -f or KUBESPOKE_FLEET, or run `kubespoke init DIR`"
        ) from None
    except OSError as error:
        raise FatalProblemError(
            f"cannot be read ({error.strerror}); name a fleet file that you may read"
        ) from None
    if len(data) > MAX_BYTES:
        raise FatalProblemError("is over 1 MB; check that it is the fleet file")
    return data


def _as_json(value: object, at: tuple[str, ...]) -> object:
    if len(at) > MAX_DEPTH:
        raise FatalProblemError(_TOO_DEEP)
    match value:
        case None | str() | int() | float():
            return value
        case IPv4Network():
            return str(value)
        case BaseModel():
            return _as_json(value.model_dump(exclude_unset=True), at)
        case list() | tuple():
            return [_as_json(item, (*at, "")) for item in value]
        case Mapping():
            return {str(key): _as_json(item, (*at, str(key))) for key, item in value.items()}
    raise FatalProblemError(
        f"has the type {type(value).__name__}; give a str, number, bool, list, tuple or mapping",
        Place(field=".".join(map(shown, filter(None, at)))),
    )


def _not_text(error: ReaderError, data: bytes, encoding: str, first_line: int) -> FatalProblemError:
    if error.encoding == "unicode":  # it decoded, and the position counts characters
        before = data.decode(encoding)[: error.position]
        cause = f"{chr(error.character)!r} is a control character"
    else:
        before = data[: error.position].decode(encoding)
        cause = f"byte 0x{error.character:02x} is not valid text"
    place = Place(line=first_line + len(_LINE_BREAK.findall(before)))
    return FatalProblemError(f"{cause}; save the file as UTF-8 text, without it", place)


def _not_yaml(error: MarkedYAMLError, text: str, first_line: int) -> FatalProblemError:
    start, end = (error.context_mark or error.problem_mark).line, error.problem_mark.line
    for number, line in enumerate(_LINE_BREAK.split(text)[start : end + 1], start):
        if _NO_BREAK_SPACE in line:
            return FatalProblemError(_HAS_NO_BREAK_SPACE, Place(line=first_line + number))
    cause = " ".join(filter(None, (error.problem, error.context)))
    cause += f" from line {first_line + start}" if error.context_mark else ""
    return FatalProblemError(
        f"not valid YAML ({cause}); check brackets and quotes, and use spaces, not tabs",
        Place(line=first_line + end),
    )


@dataclass(frozen=True, kw_only=True)
class _Anchor:
    node: Node
    values: int
    characters: int
    height: int


class _Reader:
    def __init__(self, stream: Iterator[Any], first_line: int) -> None:
        self.problems: list[Problem] = []
        self.encoding = ""
        """The one that the library found."""
        self._events, self._first_line = stream, first_line
        self._anchors: dict[str, _Anchor] = {}
        # The size that the document has so far, with its aliases written out.
        self._values = self._characters = self._deepest = 0

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, events.StreamStartEvent):
                self.encoding = event.encoding
            elif isinstance(event, events.NodeEvent):
                yield self._node(event, self._place(event, ""), 0)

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
            items = [self._node(e, self._place(e, key.field), depth + 1) for e in self._until_end()]
            node = Node(value=items, place=key, key_place=key)
        elif not event.style and event.value in _NULLS:
            node = Node(value=None, place=key, key_place=key)
        elif not event.style and _NO_BREAK_SPACE in event.value:
            raise FatalProblemError(_HAS_NO_BREAK_SPACE, self._place(event, ""))
        else:
            node = Node(value=event.value, place=self._place(event, key.field), key_place=key)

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
                self._place(event, key.field),
            )
        self._grow(key, anchor.values, anchor.characters, depth + anchor.height)
        return replace(anchor.node, key_place=key)

    def _mapping(self, parent: str, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for event in self._until_end():
            key_node = self._node(event, self._place(event, parent), depth)
            key = event.value if isinstance(event, events.ScalarEvent) else key_node.value
            if not isinstance(key, str):
                raise FatalProblemError("a key is not text; write `key: value`", key_node.key_place)
            place = self._place(event, f"{parent}.{shown(key)}" if parent else shown(key))
            # What is merged in belongs to the parent, so `<<` is no part of its field's name.
            owner = replace(place, field=parent) if key == "<<" else place
            node = self._node(next(self._events), owner, depth)
            if (first := own.setdefault(key, node)) is not node:
                self._report(place, f"{shown(key)} is repeated from {first.key_place}; keep one")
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
            raise FatalProblemError(_TOO_DEEP, Place(line=place.line))
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            message = "grows too large with its aliases written out; remove aliases of aliases"
            raise FatalProblemError(message, Place(line=place.line))

    def _report(self, place: Place, message: str) -> None:
        self.problems.append(Problem(place=place, message=message))

    def _place(self, event: Any, field: str) -> Place:
        mark = event.start_mark
        return Place(line=self._first_line + mark.line, column=mark.column, field=field)
