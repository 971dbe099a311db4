"""Label and field selectors, over one flat map of an object's facts."""

import re
from collections.abc import Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any

from agent.cache.refusal import RefusalError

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
