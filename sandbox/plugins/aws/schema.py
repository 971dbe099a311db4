"""The shape of a resource: Terraform's schema, joined with the names that Pulumi's SDK uses."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sandbox.plugins.aws.sdk import SdkClass, SdkProperty
from sandbox.plugins.properties import Path

RENAMES = {"alarm_name": "name"}


@dataclass(frozen=True, kw_only=True)
class Shape:
    kind: str
    """string, number, bool, dynamic, list, set, map or object."""
    element: "Shape | None" = None
    fields: Mapping[str, "Field"] = field(default_factory=dict)
    """By Terraform's names."""


@dataclass(frozen=True, kw_only=True)
class Field:
    name: str
    """Pulumi's name."""
    shape: Shape
    flattened: bool
    """Terraform holds a list of at most one item, and Pulumi the item alone."""
    block: bool
    settable: bool
    computed: bool
    sensitive: bool

    @property
    def pulumi_shape(self) -> Shape:
        return self.shape.element if self.flattened and self.shape.element else self.shape


def object_shape(members: Mapping[str, Any], sdk: SdkClass) -> Shape:
    """`members` gives each name's `type`, in Terraform's JSON notation, and its flags."""
    by_letters = {name.lower(): item for name, item in sdk.items()}
    taken = {letters(name) for name in members}
    fields = {}
    for name, member in members.items():
        own = letters(name)
        spellings = [own, *(other for other in _other_spellings(name) if other not in taken)]
        found = next((by_letters[word] for word in spellings if word in by_letters), None)
        fields[name] = _field(name, member, found)
    return Shape(kind="object", fields=fields)


def letters(name: str) -> str:
    """What is left of a name when snake case and camel case are not told apart."""
    return name.replace("_", "").lower()


def _other_spellings(name: str) -> list[str]:
    word = letters(name)
    # What points at another resource may be named after that, as `topic` for `topic_arn`.
    referent = letters(re.sub(r"_(arn|id|name)$", "", name))
    return [f"{word}s", f"{word}es", f"{word[:-1]}ies", RENAMES.get(name, word), referent]


def _field(name: str, member: Mapping[str, Any], sdk: SdkProperty | None) -> Field:
    first, *rest = name.split("_")
    shape = _shape(member["type"], sdk.members() if sdk else {})
    return Field(
        name=sdk.name if sdk else first + "".join(map(str.capitalize, rest)),
        shape=shape,
        flattened=shape.kind in ("list", "set") and sdk is not None and not sdk.is_list,
        block=member.get("block", False),
        settable=member.get("settable", True),
        computed=member.get("computed", False),
        sensitive=member.get("sensitive", False),
    )


def _shape(notation: Any, sdk: SdkClass) -> Shape:
    match notation:
        case ["block", members]:
            return object_shape(members, sdk)
        case ["object", types, *_]:
            return object_shape({name: {"type": item} for name, item in types.items()}, sdk)
        case [kind, element]:
            return Shape(kind=kind, element=_shape(element, sdk))
    return Shape(kind=notation)


def pulumi_path(shape: Shape, steps: Iterable[str | int]) -> Path:
    """A path of Terraform's, in Pulumi's terms. It ends at a set, whose items have no place."""
    path: list[str | int] = []
    flattened = False
    for step in steps:
        if isinstance(step, str) and (item := shape.fields.get(step)):
            path.append(item.name)
            shape, flattened = item.shape, item.flattened
        elif shape.element and shape.kind != "set":
            path += [] if flattened else [step]
            shape, flattened = shape.element, False
        else:
            break
    return tuple(path)
