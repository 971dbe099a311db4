"""Other programs' settings in a fleet file, and how each is read from the text that was typed."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeAlias

from pydantic import ValidationError
from pydantic_core import InitErrorDetails

from infra.fleet.values import NO_VALUE, text

STORED = re.compile(
    r"kubespoke/[a-z0-9-]+/[a-z0-9-]+/receivers/[0-9a-f]{32}(?:/port-([0-9]{1,5}))?"
)
"""The name of a secret in which `pulumi up` keeps a credential that was typed in the file."""
_SECRET_NAME = re.compile(r"[A-Za-z0-9/_+=.@-]{1,512}")
_MAPPING = "a mapping; write `key: value` lines, with any {secret: NAME} in place of one value"
_KEY = "[key]"
"""At the end of a path, it has the key blamed. So the value is not printed."""


@dataclass(frozen=True)
class Value:
    read: Callable[[str], object]
    is_text: bool = True
    """A secret may stand in for it."""
    is_credential: bool = False
    port: Callable[[str], int | None] | None = None
    """For an address: the port that the monitor connects to."""


@dataclass(frozen=True)
class ListOf:
    item: "Kind"


@dataclass(frozen=True)
class MapOf:
    """Its keys are the user's own."""

    item: "Kind"
    reserved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Block:
    keys: Mapping[str, "Kind"]
    needs: tuple[str, ...] = ()
    """Of each of these lists of keys, one must be set."""
    excludes: tuple[str, ...] = ()
    """Of each of these, at most one may be."""
    rule: Callable[[dict[str, Any]], str | None] = lambda _: None
    """Gives a refusal that the other two cannot express."""
    refused: Mapping[str, str] = field(default_factory=dict)
    """Keys that the program has but users may not set, each with the reason."""


Kind: TypeAlias = Value | ListOf | MapOf | Block
_Path = tuple[str | int, ...]


def read_block(block: Block, typed: object, what: str, example: str) -> dict[str, Any]:
    """With the types that the program wants. It raises every problem, each with its own path."""
    if not isinstance(typed, dict) or not typed or "secret" in typed:
        raise ValueError(f"is not a mapping of {what}; write one such as {example}")
    problems: list[tuple[_Path, str]] = []
    settings: dict[str, Any] = _read(block, typed, (), problems)
    if problems:
        details = [
            InitErrorDetails(type="value_error", loc=at, input=None, ctx={"error": ValueError(why)})
            for at, why in problems
        ]
        raise ValidationError.from_exception_data("settings", details)
    return settings


def map_values(kind: Kind | None, setting: Any, change: Callable[[Value, Any], Any]) -> Any:
    """A copy, with each single value or `{secret: NAME}` changed."""
    match kind, setting:
        case Value(), _:
            return change(kind, setting)
        case ListOf(item), list() | tuple():
            return [map_values(item, each, change) for each in setting]
        case MapOf(item), dict():
            return {key: map_values(item, each, change) for key, each in setting.items()}
        case Block(keys), dict():
            return {key: map_values(keys.get(key), each, change) for key, each in setting.items()}
    return setting


def _read(kind: Kind, typed: Any, at: _Path, problems: list[tuple[_Path, str]]) -> Any:
    if isinstance(kind, Value):
        try:
            return _value(kind, typed)
        except ValueError as error:
            problems.append(((*at, _KEY) if kind.is_credential else at, str(error)))
            return typed
    if isinstance(kind, ListOf) and isinstance(typed, list):
        return [_read(kind.item, each, (*at, index), problems) for index, each in enumerate(typed)]
    if isinstance(kind, ListOf) or not isinstance(typed, dict) or "secret" in typed:
        shape = "a list; write [first, second]" if isinstance(kind, ListOf) else _MAPPING
        problems.append(((*at, _KEY), NO_VALUE if typed is None else f"is not {shape}"))
        return typed
    settings, earlier = {}, len(problems)
    for key, each in sorted(typed.items()):
        try:
            settings[key] = _read(_kind_under(kind, key), each, (*at, key), problems)
        except ValueError as error:
            problems.append(((*at, key, _KEY), str(error)))
    # A misspelt key is one mistake, not two.
    if isinstance(kind, Block) and len(problems) == earlier:
        problems += ((at, refusal) for refusal in _broken_rules(kind, settings))
    return settings


def _kind_under(kind: Block | MapOf, key: str) -> Kind:
    if isinstance(kind, MapOf):
        if key.lower() in kind.reserved:
            raise ValueError("is set by Alertmanager itself; remove it")
        return kind.item
    if key in kind.refused:
        raise ValueError(kind.refused[key])
    if key not in kind.keys:
        known = {each.lower(): each for each in kind.keys}
        close = get_close_matches(key.lower()[:70], known, n=1)
        fix = (
            f"did you mean {known[close[0]]}?" if close else f"the keys are {', '.join(kind.keys)}"
        )
        raise ValueError(f"is not a known key here; {fix}")
    return kind.keys[key]


def _value(kind: Value, typed: object) -> object:
    if isinstance(typed, dict) and "secret" in typed:
        if not kind.is_text:
            raise ValueError("is not text, so it cannot be a secret; write the value itself")
        return _secret(typed)
    if re.search("[\ud800-\udfff]", line := text(typed)):
        raise ValueError("has half of a surrogate pair; write the character itself")
    if kind.is_credential and (line := line.strip("\r\n")) != line.strip():
        raise ValueError("begins or ends with a space, which the monitor would drop; remove it")
    return kind.read(line)


def _secret(reference: dict[str, Any]) -> dict[str, str]:
    if len(reference) > 1:
        raise ValueError("has keys beside `secret`; write {secret: NAME} in place of one value")
    if not _SECRET_NAME.fullmatch(name := text(reference["secret"])):
        raise ValueError(
            "has a `secret` that is not a name in Secrets Manager; "
            "write the name, such as alerts/pager, not the ARN or the value"
        )
    # Anyone who can edit the file could otherwise have a cluster's keys posted to a webhook.
    if name.startswith("kubespoke/") and not STORED.fullmatch(name):
        raise ValueError("names a secret under kubespoke/, where the keys are; keep it elsewhere")
    return {"secret": name}


def _broken_rules(block: Block, settings: dict[str, Any]) -> Iterator[str]:
    given = {key for key, value in settings.items() if value or value == {}}
    for keys in map(str.split, block.needs):
        if given.isdisjoint(keys):
            yield f"lacks {' or '.join(keys)}; add it"
    for keys in map(str.split, block.excludes):
        if len(both := [key for key in keys if key in given]) > 1:
            yield f"has both {both[0]} and {both[1]}; keep one"
    if refusal := block.rule(settings):
        yield refusal
