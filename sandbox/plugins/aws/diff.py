"""What a plan changes, property by property, and whether that replaces the resource."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sandbox.plugins.aws.schema import Shape
from sandbox.plugins.properties import UNKNOWN, Path, Properties, child

DERIVED = ("id", "tagsAll")
"""The schema calls these settable, but they only follow from other properties."""


@dataclass(frozen=True, kw_only=True)
class Change:
    path: Path
    kind: str
    """ADD, UPDATE or DELETE."""
    replaces: bool


def changes(
    shape: Shape, old: Properties, planned: Properties, inputs: Properties, forced: Sequence[Path]
) -> list[Change]:
    """`forced` holds the paths that the provider cannot change in place."""
    causes, consequences = [], []
    for path, before, after, asked in _differences(shape, old, planned, inputs, ()):
        # A replacement computes everything anew, and respells empty values: neither is its cause.
        incidental = (after == UNKNOWN and asked is None) or not (before or after)
        change = Change(
            path=path,
            kind="ADD" if before is None else "DELETE" if after is None else "UPDATE",
            replaces=any(path[: len(other)] == other[: len(path)] for other in forced if other),
        )
        if path[0] in DERIVED or (incidental and not change.replaces):
            consequences.append(change)
        else:
            causes.append(change)
    return causes or consequences


def with_drift(shape: Shape, inputs: Properties, before: Properties, now: Properties) -> Properties:
    """The inputs as a refresh finds them. What the program left unsaid stays unsaid."""
    found = dict(inputs)
    for item in shape.fields.values():
        given, old, new = (values.get(item.name) for values in (inputs, before, now))
        if given is None or _spelt_alike(old) == _spelt_alike(new):
            continue
        if item.pulumi_shape.kind == "object" and old and new:
            new = with_drift(item.pulumi_shape, given, old, new)
        found[item.name] = new
    return found


def _spelt_alike(value: Any) -> Any:
    """Inside a block, the provider gives an unset list as absent at creation, and later as []."""
    if isinstance(value, dict):
        return {key: _spelt_alike(each) for key, each in value.items() if each != []}
    return list(map(_spelt_alike, value)) if isinstance(value, list) else value


def _differences(
    shape: Shape, old: Any, new: Any, asked: Any, path: Path
) -> Iterator[tuple[Path, Any, Any, Any]]:
    children: dict[Any, Shape]
    match shape.kind, old, new, shape.element:
        case "object", dict(), dict(), _:
            children = {item.name: item.pulumi_shape for item in shape.fields.values()}
        case "map", dict(), dict(), Shape() as element:
            children = dict.fromkeys([*old, *new], element)
        case "list", list(), list(), Shape() as element:
            children = dict.fromkeys(range(max(len(old), len(new))), element)
        case "set", list(), list(), _ if _same_items(old, new):
            return
        case _:
            if old != new:
                yield path, old, new, asked
            return
    for step, inner in children.items():
        yield from _differences(
            inner, child(old, step), child(new, step), child(asked, step), (*path, step)
        )


def _same_items(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(item in new for item in old)
