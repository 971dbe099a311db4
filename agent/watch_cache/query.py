"""What a client may ask for, by the API server's rules: selectors, and list and watch options.

Selectors are matched against one flat map of an object's labels and fields: its facts.
"""

import base64
import re
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any, Self

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    406: "NotAcceptable",
    410: "Expired",
    422: "Invalid",
    429: "TooManyRequests",
    503: "ServiceUnavailable",
    504: "Timeout",
}
RETRY_SECONDS = 5

Facts = Mapping[str, str]
"""Labels by their key, and fields by a dot and their path. No label's key begins with a dot."""
Fact = tuple[str, str]

NAME, NAMESPACE = ".metadata.name", ".metadata.namespace"

# The fields that the API server lets one select by, with the value of each when it is absent.
_COMMON_FIELDS = {"metadata.name": "", "metadata.namespace": ""}
_FIELDS = {
    "namespaces": {"status.phase": ""},
    "nodes": {"spec.unschedulable": "false"},
    "pods": {
        "spec.hostNetwork": "false",
        "spec.nodeName": "",
        "spec.restartPolicy": "",
        "spec.schedulerName": "",
        "spec.serviceAccountName": "",
        "status.nominatedNodeName": "",
        "status.phase": "",
        "status.podIP": "",
    },
    "services": {"spec.clusterIP": "", "spec.type": ""},
}

_WORD = r"[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?P<key>(?:[a-z0-9][a-z0-9.-]{{0,252}}/)?{_WORD})"
_PRESENCE = re.compile(rf"(?P<op>!?)\s*{_KEY}", re.ASCII)
_COMPARISON = re.compile(rf"{_KEY}\s*(?P<op>==?|!=|[<>])\s*(?P<values>(?:{_WORD})?)", re.ASCII)
_SET = re.compile(rf"{_KEY}\s+(?P<op>in|notin)\s*\((?P<values>[^()]*)\)", re.ASCII)
_VALUE = re.compile(rf"(?:{_WORD})?", re.ASCII)
_INTEGER = re.compile(r"[0-9]{1,18}")
_FIELD = re.compile(r"(?P<key>[^!=]*)(?P<op>==?|!=)(?P<value>(?:[^\\,=]|\\[\\,=])*)")
_OPERATORS = {"": "exists", "=": "in", "==": "in", "!=": "notin"}

MAX_SELECTOR = 2048


class RefusalError(Exception):
    """A failure, as the Status object that Kubernetes' clients act on."""

    def __init__(self, code: int, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.passing = code in (429, 503)
        self._details = details | ({"retryAfterSeconds": RETRY_SECONDS} if self.passing else {})

    def status(self) -> dict[str, Any]:
        return {
            "kind": "Status",
            "apiVersion": "v1",
            "metadata": {},
            "status": "Failure",
            "message": str(self),
            "reason": _REASONS[self.code],
            "code": self.code,
        } | ({"details": self._details} if self._details else {})


def expired(revision: int) -> RefusalError:
    return RefusalError(410, f"too old resource version: {revision}; list again")


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    def holds(self, facts: Facts) -> bool:
        value = facts.get(self.key)
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "!":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        [bound] = map(int, self.values)
        return int(value) > bound if self.operator == ">" else int(value) < bound


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: frozenset[Requirement]

    def matches(self, facts: Facts) -> bool:
        return all(requirement.holds(facts) for requirement in self.requirements)

    def narrowest(self, index: Mapping[Fact, Sized]) -> Fact | None:
        """Of the facts that every match must have, the one with the fewest entries in `index`."""
        needed = (
            (each.key, value)
            for each in self.requirements
            if each.operator == "in" and len(each.values) == 1
            for value in each.values
        )
        return min(needed, key=lambda fact: len(index.get(fact, ())), default=None)


def facts_of(resource: str, document: Mapping[str, Any]) -> Facts:
    facts = dict(document["metadata"].get("labels") or {})
    for path, absent in _fields(resource).items():
        section, _, name = path.partition(".")
        value = document.get(section, {}).get(name, absent)
        facts[f".{path}"] = str(value).lower() if isinstance(value, bool) else value
    return facts


def parse_selector(resource: str, labels: str, fields: str, namespace: str | None) -> Selector:
    within = [Requirement(NAMESPACE, "in", frozenset([namespace]))] if namespace else []
    return Selector(frozenset([*_labels(labels), *_field_terms(resource, fields), *within]))


def _fields(resource: str) -> dict[str, str]:
    return _COMMON_FIELDS | _FIELDS.get(resource, {})


def _labels(text: str) -> Iterator[Requirement]:
    # A comma inside brackets belongs to a set.
    for term in re.split(r",(?![^()]*\))", text) if text.strip() else ():
        if parts := _PRESENCE.fullmatch(term := term.strip()):
            yield Requirement(parts["key"], _OPERATORS.get(parts["op"], parts["op"]))
            continue
        parts = _COMPARISON.fullmatch(term) or _SET.fullmatch(term)
        values = frozenset(map(str.strip, parts["values"].split(","))) if parts else frozenset()
        shape = _INTEGER if parts and parts["op"] in "<>" else _VALUE
        if not parts or not all(map(shape.fullmatch, values)):
            raise RefusalError(
                400, f"unable to parse requirement {term[:100]!r}; write one such as app=web"
            )
        yield Requirement(parts["key"], _OPERATORS.get(parts["op"], parts["op"]), values)


def _field_terms(resource: str, text: str) -> Iterator[Requirement]:
    for term in re.findall(r"(?:\\.?|[^\\,])+", text, re.DOTALL):
        if not (parts := _FIELD.fullmatch(term)):
            raise RefusalError(
                400, f"invalid selector {term[:100]!r}; write one such as metadata.name=web"
            )
        if parts["key"] not in (known := _fields(resource)):
            raise RefusalError(
                400, f"field label not supported: {parts['key'][:100]}; use {', '.join(known)}"
            )
        value = re.sub(r"\\(.)", r"\1", parts["value"])
        yield Requirement(f".{parts['key']}", _OPERATORS[parts["op"]], frozenset([value]))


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
