"""A statement's conditions, and the wildcards and variables in its texts."""

import functools
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Context = Mapping[str, str | None]
"""A call's condition keys, in lower case. None stands for a key that AWS too would leave out.

An entry such as `aws:resourcetag/` says that all keys with that beginning are listed.
"""


class NotUnderstoodError(Exception):
    pass


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def like(value: str, pattern: str) -> bool:
    return _expression(pattern).fullmatch(value) is not None


def fill(texts: Iterable[str], context: Context) -> Iterable[str]:
    """With their variables replaced. A text whose variable has no value matches nothing."""
    for text in texts:
        parts = re.split(r"\$\{(.*?)\}", text)
        values = [_look_up(key, context) for key in parts[1::2]]
        if None not in values:
            parts[1::2] = values
            yield "".join(parts)


_TESTS: dict[str, Callable[[str, str], bool]] = {
    "StringEquals": operator.eq,
    "StringEqualsIgnoreCase": lambda value, wanted: value.lower() == wanted.lower(),
    "StringLike": like,
    "ArnEquals": like,
    "ArnLike": like,
    "Bool": operator.eq,
}


def hold(conditions: Mapping[str, Mapping[str, Any]], context: Context) -> bool:
    return all(
        _holds(test, _look_up(key, context), list(fill(map(_text, listed(wanted)), context)))
        for test, keys in conditions.items()
        for key, wanted in keys.items()
    )


def _holds(test: str, value: str | None, wanted: list[str]) -> bool:
    if test == "Null":
        return _text(value is None) in wanted
    plain = test.removesuffix("IfExists").replace("Not", "")
    if plain not in _TESTS:
        raise NotUnderstoodError(f"the condition operator {test}")
    negated = "Not" in test
    if value is None:
        return negated or test.endswith("IfExists")
    return any(_TESTS[plain](value, each) for each in wanted) != negated


def _look_up(key: str, context: Context) -> str | None:
    name = key.lower()
    if name not in context and f"{name.partition('/')[0]}/" not in context:
        raise NotUnderstoodError(f"the condition key {key} in this call")
    return context.get(name)


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@functools.lru_cache(4096)
def _expression(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), re.DOTALL)
