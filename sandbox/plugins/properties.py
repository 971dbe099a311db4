"""Pulumi's property values as plain Python, and how they cross the wire."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.struct_pb2 import Struct

Properties = dict[str, Any]
Path = tuple[str | int, ...]

UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
"""Stands for a value that a preview cannot know yet."""

_TYPED_UNKNOWNS = {
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",  # bool
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",  # number
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",  # array
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",  # object
}
_SIGNATURE = "4dabf18193072939515e22adb298388d"
_SECRET = "1b47061264138c4ac30d75fd1eb44270"


def decode(struct: Struct) -> Properties:
    """The values, with secrets in the clear. `secret_keys` tells where they were."""
    return {key: _plain(value) for key, value in MessageToDict(struct).items()}


def secret_keys(*structs: Struct) -> set[str]:
    return {
        key
        for struct in structs
        for key, value in MessageToDict(struct).items()
        if _holds_secret(value)
    }


def encode(properties: Properties, secret: Collection[str] = ()) -> Struct:
    struct = Struct()
    for key, value in properties.items():
        struct[key] = as_secret(value) if key in secret else value
    return struct


def as_secret(value: Any) -> Properties:
    return {_SIGNATURE: _SECRET, "value": _plain(value)}


def _plain(value: Any) -> Any:
    match value:
        case dict() if value.get(_SIGNATURE) == _SECRET:
            return _plain(value.get("value"))
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case float() if value.is_integer():
            return int(value)
        case str() if value in _TYPED_UNKNOWNS:
            return UNKNOWN
    return value


def _holds_secret(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get(_SIGNATURE) == _SECRET or any(map(_holds_secret, value.values()))
    return isinstance(value, list) and any(map(_holds_secret, value))


def format_path(path: Iterable[str | int]) -> str:
    """As Pulumi writes it: `rules[0].tags["a.b"]`."""
    text = ""
    for step in path:
        if isinstance(step, int):
            text += f"[{step}]"
        elif step.isidentifier():
            text += f".{step}"
        else:
            text += '["{}"]'.format(step.replace('"', r"\""))
    return text.removeprefix(".")


def parse_path(text: str) -> Path:
    steps = re.findall(r'\[(\d+)\]|\["((?:\\.|[^"\\])*)"\]|([^.\[\]]+)', text)
    return tuple(
        int(index) if index else bare or quoted.replace(r"\"", '"') for index, quoted, bare in steps
    )


def child(value: Any, step: str | int) -> Any:
    """What an object or list holds at one step of a path, if anything."""
    if isinstance(value, list) and isinstance(step, int):
        return value[step] if step < len(value) else None
    return value.get(step) if isinstance(value, dict) else None


def ignore_changes(old: Properties, new: Properties, paths: Iterable[str]) -> Properties:
    """`new`, with the values of `old` at the paths. A step of `*` matches every key or index."""
    for path in paths:
        new = _restore(old, new, parse_path(path))
    return new


def _restore(old: Any, new: Any, path: Path) -> Any:
    if not path:
        return old
    step, rest = path[0], path[1:]
    if isinstance(old, list) and isinstance(new, list):
        return [
            _restore(old[index], item, rest) if step in ("*", index) and index < len(old) else item
            for index, item in enumerate(new)
        ]
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [*old, *new] if step == "*" else [step]
        merged = new | {key: _restore(old.get(key), new.get(key), rest) for key in keys}
        return {key: value for key, value in merged.items() if value is not None}
    return new
