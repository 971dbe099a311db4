"""A served resource: what it is, what the cache holds of it, and who is watching."""

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from agent.watch_cache.fanout import Fanout
from agent.watch_cache.objects import Item, encode, event
from agent.watch_cache.query import NAMESPACE
from agent.watch_cache.store import Store

_CONTAINERS = ("containers", "initContainers", "ephemeralContainers")
_PRIVATE = (
    "env",
    "command",
    "args",
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
)
_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(eq=False, kw_only=True)
class Resource:
    name: str
    """As kubectl takes it: `pods`, `endpointslices.discovery.k8s.io`."""
    namespaces: list[str] | None
    """None stands for all."""
    selectors: dict[str, str] = field(default_factory=dict)
    """For the API server, to leave objects out."""
    api_version: str = ""
    described: dict[str, Any] = field(default_factory=dict)
    """Its entry in the API server's discovery."""
    store: Store = field(default_factory=Store)
    fanout: Fanout = field(default_factory=Fanout)
    lost_at: float | None = None
    """While no watch on the API server is open: when the last one was last heard from."""
    _moved: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def synced(self) -> bool:
        return self.store.revision > 0

    @property
    def stale_seconds(self) -> float:
        return 0 if self.lost_at is None else time.monotonic() - self.lost_at

    @property
    def prefix(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}"

    @property
    def typed(self) -> dict[str, str]:
        return {"kind": self.described["kind"], "apiVersion": self.api_version}

    @property
    def followed(self) -> list[str] | None:
        """The namespaces whose objects it holds."""
        return self.namespaces

    def item(self, document: dict[str, Any]) -> Item:
        redact(document)
        # The API server leaves the kind out of a list's items, and an event needs it.
        return Item.of(self.name, self.typed | document)

    def is_news(self, item: Item) -> bool:
        """Whether watchers must hear of an object's new state."""
        return True

    def load(self, items: Iterable[Item], revision: int) -> None:
        self.fanout.skip(self.store.replace(filter(self.serves, items), revision), revision)
        self.fanout.bookmark(self.bookmark(revision))
        self._wake()

    def follow(self, events: list[dict[str, Any]]) -> None:
        changes = []
        for each in events:
            item = None if each["type"] == "BOOKMARK" else self.item(each["object"])
            deleted = each["type"] == "DELETED"
            if item and self.serves(item) and (deleted or self.is_news(item)):
                changes.append(self.store.apply(item, deleted=deleted))
            self.store.revision = int(each["object"]["metadata"]["resourceVersion"])
        self.fanout.send(changes, self.store.revision)
        if any(each["type"] == "BOOKMARK" for each in events):
            self.fanout.bookmark(self.bookmark(self.store.revision))
        self._wake()

    def bookmark(self, revision: int, **metadata: object) -> bytes:
        metadata = {"resourceVersion": str(revision), **metadata}
        return event("BOOKMARK", encode(self.typed | {"metadata": metadata}))

    async def reach(self, revision: int) -> None:
        """A caller who comes from another replica may be ahead of this one."""
        while self.store.revision < revision:
            await self._moved.wait()

    def serves(self, item: Item) -> bool:
        return self.followed is None or item.facts[NAMESPACE] in ("", *self.followed)

    def _wake(self) -> None:
        self._moved.set()
        self._moved.clear()


def redact(document: dict[str, Any]) -> None:
    """Strips commands and variables from a pod or a workload, as every pod may read the cache."""
    # A PodTemplate has its pod under `template`, and a ControllerRevision under `data`.
    if _redact([document.get(key) for key in ("spec", "template", "data")]):
        document["metadata"].get("annotations", {}).pop(_APPLIED, None)  # a copy of all of it


def _redact(value: object) -> bool:
    """Whether it held any container."""
    found = False
    if isinstance(value, dict):
        for key in _CONTAINERS:
            for container in value[key] if isinstance(value.get(key), list) else ():
                found = True
                for name in _PRIVATE if isinstance(container, dict) else ():
                    container.pop(name, None)
        value = [each for key, each in value.items() if key not in _CONTAINERS]
    for each in value if isinstance(value, list) else ():
        found |= isinstance(each, dict | list) and _redact(each)
    return found
