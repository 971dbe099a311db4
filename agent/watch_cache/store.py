"""One resource's objects, and enough of their history to list or resume at a recent revision."""

import heapq
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Iterator
from operator import attrgetter

from agent.watch_cache.objects import Change, Item
from agent.watch_cache.query import Fact, Selector, expired

HISTORY_CHANGES = 20_000
HISTORY_BYTES = 64 * 2**20


class Store:
    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.revision = 0
        self._keys: list[str] = []
        self._having: dict[Fact, set[str]] = {}
        self._history: list[Change] = []
        self._history_bytes = 0
        self._oldest = 0
        """The history holds every change after this revision."""

    def apply(self, item: Item, *, deleted: bool) -> Change:
        change = Change(
            item.key, item.revision, self.items.get(item.key), None if deleted else item
        )
        self._put(change)
        self.revision = change.revision
        self._history.append(change)
        self._history_bytes += change.size
        if len(self._history) > HISTORY_CHANGES or self._history_bytes > HISTORY_BYTES:
            self._forget(len(self._history) // 4 + 1)
        return change

    def replace(self, items: Iterable[Item], revision: int) -> list[Change]:
        """Takes a fresh list, and says how it differs. What lay between is unknown, and expires."""
        fresh = {item.key: item for item in items}
        differences = [
            Change(key, revision, old, new)
            for key in sorted(self.items.keys() | fresh.keys())
            for old, new in [(self.items.get(key), fresh.get(key))]
            if not (old and new and old.revision == new.revision and old.facts == new.facts)
        ]
        for change in differences:
            self._put(change)
        self._history, self._history_bytes = [], 0
        self.revision = self._oldest = revision
        return differences

    def since(self, revision: int, at_most: int = HISTORY_CHANGES) -> list[Change]:
        if revision < self._oldest:
            raise expired(revision)
        start = bisect_right(self._history, revision, key=attrgetter("revision"))
        return self._history[start : start + at_most]

    def matching(self, selector: Selector, revision: int, after: str = "") -> Iterator[Item]:
        """In order, as they were at `revision`. Use it up before the store can change."""
        then = {change.key: change.old for change in reversed(self.since(revision))}
        fact = selector.narrowest(self._having)
        keys = sorted(self._having.get(fact, ())) if fact else self._keys
        rest = (keys[i] for i in range(bisect_right(keys, after), len(keys)))
        unchanged = (key for key in rest if key not in then)
        for key in heapq.merge(unchanged, sorted(key for key in then if key > after)):
            item = then[key] if key in then else self.items[key]
            if item and selector.matches(item.facts):
                yield item

    def _put(self, change: Change) -> None:
        key, old, new = change.key, change.old, change.new
        for fact in old.facts.items() if old else ():
            self._having[fact].remove(key)
            if not self._having[fact]:
                del self._having[fact]
        for fact in new.facts.items() if new else ():
            self._having.setdefault(fact, set()).add(key)
        if new:
            self.items[key] = new
            if not old:
                insort(self._keys, key)
        elif old:
            del self.items[key], self._keys[bisect_left(self._keys, key)]

    def _forget(self, count: int) -> None:
        self._oldest = self._history[count - 1].revision
        self._history_bytes -= sum(change.size for change in self._history[:count])
        del self._history[:count]
