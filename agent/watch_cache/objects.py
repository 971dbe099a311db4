"""Objects and their changes, each encoded once however many read it."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from agent.watch_cache.query import Facts, Selector, facts_of


def encode(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def event_parts(kind: str, encoded: bytes) -> tuple[bytes, ...]:
    """For an event that only one watcher gets, which is not worth a copy of the object."""
    return b'{"type":"%s","object":' % kind.encode(), encoded, b"}\n"


def event(kind: str, encoded: bytes) -> bytes:
    return b"".join(event_parts(kind, encoded))


def key_of(namespace: str | None, name: str) -> str:
    """Keys sort as the API server lists."""
    return f"{namespace}/{name}" if namespace else name


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    revision: int
    facts: Facts
    encoded: bytes

    @classmethod
    def of(cls, resource: str, document: dict[str, Any]) -> Self:
        metadata = document["metadata"]
        return cls(
            key_of(metadata.get("namespace"), metadata["name"]),
            int(metadata["resourceVersion"]),
            facts_of(resource, document),
            encode(document),
        )


@dataclass(frozen=True, slots=True)
class Change:
    key: str
    revision: int
    old: Item | None
    new: Item | None
    _events: dict[str, bytes] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(len(item.encoded) for item in (self.old, self.new) if item)

    def concerns(self, selector: Selector) -> bool:
        return any(item and selector.matches(item.facts) for item in (self.old, self.new))

    def seen_through(self, selector: Selector) -> bytes:
        """An object that starts or stops matching is, to that watcher, added or deleted."""
        was = self.old if self.old and selector.matches(self.old.facts) else None
        if self.new and selector.matches(self.new.facts):
            return self._event("MODIFIED" if was else "ADDED", self.new)
        return self._event("DELETED", was) if was else b""

    def _event(self, kind: str, item: Item) -> bytes:
        if kind not in self._events:
            encoded = item.encoded
            if item is self.old:
                # A watcher resumes from the version in its last event.
                document = json.loads(encoded)
                document["metadata"]["resourceVersion"] = str(self.revision)
                encoded = encode(document)
            self._events[kind] = event(kind, encoded)
        return self._events[kind]
