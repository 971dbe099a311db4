"""The options of a list or a watch, with the API server's rules for combining them."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from agent.cache.refusal import RefusalError
from agent.cache.selectors import Selector, parse_selector

MAX_SELECTOR = 2048


@dataclass(frozen=True, kw_only=True)
class Query:
    selector: Selector
    watch: bool
    revision: int
    """0 stands for whatever the cache holds."""
    exact: bool
    after: str
    """The last key of the page before."""
    limit: int
    bookmarks: bool
    initial_events: bool
    marks_their_end: bool
    timeout: int

    @classmethod
    def parse(cls, resource: str, namespace: str | None, given: Mapping[str, str]) -> Self:
        labels, fields = given.get("labelSelector", ""), given.get("fieldSelector", "")
        if max(len(labels), len(fields)) > MAX_SELECTOR:
            raise RefusalError(400, f"a selector may have {MAX_SELECTOR} characters; shorten it")
        watch, streaming = _switch(given, "watch"), _switch(given, "sendInitialEvents")
        revision, after = _number(given, "resourceVersion"), ""
        rule = given.get("resourceVersionMatch", "")
        if rule not in _rules(given, watch=watch, revision=revision):
            raise RefusalError(
                422, f"resourceVersionMatch={rule[:20]} does not go with the other options"
            )
        if (token := given.get("continue")) and not watch:
            if revision:
                raise RefusalError(400, "a resource version is not allowed with continue")
            revision, after = _read_token(token)
        limit = _number(given, "limit")
        return cls(
            selector=parse_selector(resource, labels, fields, namespace),
            watch=watch,
            revision=revision,
            exact=bool(after or rule == "Exact" or (revision and limit and not rule)),
            after=after,
            limit=limit,
            bookmarks=_switch(given, "allowWatchBookmarks"),
            initial_events=streaming if "sendInitialEvents" in given else not revision,
            marks_their_end=streaming,
            timeout=_number(given, "timeoutSeconds"),
        )


def continue_token(revision: int, key: str) -> str:
    """It holds all that a next page needs, so any replica can serve that."""
    return base64.urlsafe_b64encode(f"{revision}/{key}".encode()).decode()


def _read_token(token: str) -> tuple[int, str]:
    try:
        revision, key = base64.urlsafe_b64decode(token).decode().split("/", 1)
        return int(revision), key
    except ValueError:
        raise RefusalError(400, "continue key is not valid; list from the start") from None


def _rules(given: Mapping[str, str], *, watch: bool, revision: int) -> tuple[str, ...]:
    if "sendInitialEvents" in given:
        return ("NotOlderThan",) if watch else ()
    if watch or given.get("continue") or not given.get("resourceVersion"):
        return ("",)
    return ("", "NotOlderThan", "Exact") if revision else ("", "NotOlderThan")


def _switch(given: Mapping[str, str], name: str) -> bool:
    return given.get(name, "false").lower() not in ("false", "0")


def _number(given: Mapping[str, str], name: str) -> int:
    if not re.fullmatch(r"[0-9]{0,18}", text := given.get(name, "")):
        raise RefusalError(400, f"{name} is {text[:40]!r}; give a whole number")
    return int(text or 0)
