"""The watchers that are up to date. A change is written to them at once, with no task for each."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from agent.watch_cache.objects import Change
from agent.watch_cache.pacing import PIECE_BYTES, pieces
from agent.watch_cache.query import Fact, Selector

SHARE_BYTES = 2 * PIECE_BYTES
"""A watcher that is due more at once, or has not taken what it was sent, leaves the fan-out and
reads history at its own pace."""


@dataclass(eq=False, slots=True)
class Watcher:
    selector: Selector
    transport: asyncio.WriteTransport
    bookmarks: bool
    position: int
    """The revision that it has been sent. While it is in the fan-out, that is the store's."""
    dismissed: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(eq=False, slots=True)
class _Audience:
    """All that watch through one selector, which is so tested once for a change."""

    selector: Selector
    fact: Fact | None
    watchers: set[Watcher] = field(default_factory=set)


def _chunk(piece: bytes | memoryview) -> bytes:
    """In HTTP/1.1's chunked encoding."""
    return b"%x\r\n%s\r\n" % (len(piece), piece)


class Fanout:
    def __init__(self) -> None:
        self._audiences: dict[Selector, _Audience] = {}
        self._needing: dict[Fact, set[_Audience]] = {}
        self._unindexed: set[_Audience] = set()
        self._idle: set[asyncio.WriteTransport] = set()
        self._revision = 0
        self.events_sent = 0

    @contextmanager
    def including(self, watcher: Watcher) -> Iterator[None]:
        """It must be up to date."""
        self._revision = watcher.position
        watcher.dismissed.clear()
        if not (audience := self._audiences.get(watcher.selector)):
            fact = watcher.selector.narrowest(self._needing)
            audience = self._audiences[watcher.selector] = _Audience(watcher.selector, fact)
            (self._needing.setdefault(fact, set()) if fact else self._unindexed).add(audience)
        audience.watchers.add(watcher)
        try:
            with self.idle(watcher):
                yield
        finally:
            if not watcher.dismissed.is_set():
                self._dismiss(audience, [watcher], self._revision)

    @contextmanager
    def idle(self, watcher: Watcher) -> Iterator[None]:
        """Meanwhile nobody is half way through writing an event to it."""
        self._idle.add(watcher.transport)
        try:
            yield
        finally:
            self._idle.remove(watcher.transport)

    def heartbeat(self) -> None:
        """A space between two events, by which a watcher can tell quiet from a lost connection."""
        for transport in self._idle:
            if not (transport.is_closing() or transport.get_write_buffer_size()):
                transport.write(_chunk(b" "))

    def send(self, changes: Iterable[Change], revision: int) -> None:
        """Each watcher gets its whole share of them now, or is left to fetch it."""
        before, self._revision = self._revision, revision
        shares: dict[_Audience, list[bytes]] = {}
        for change in changes:
            for audience in self._candidates(change):
                if event := change.seen_through(audience.selector):
                    shares.setdefault(audience, []).append(event)
        for audience, events in shares.items():
            if sum(map(len, events)) > SHARE_BYTES:
                self._dismiss(audience, list(audience.watchers), before)
            else:
                self.events_sent += len(events) * len(audience.watchers)
                self._write(audience, audience.watchers, events)

    def bookmark(self, event: bytes) -> None:
        for audience in list(self._audiences.values()):
            self._write(audience, [each for each in audience.watchers if each.bookmarks], [event])

    def skip(self, differences: Iterable[Change], revision: int) -> None:
        """After a fresh list. Those who missed nothing stay, so an API restart costs them no list.
        The others leave with the position they had, which has expired."""
        for change in differences:
            for audience in self._candidates(change):
                if change.concerns(audience.selector):
                    self._dismiss(audience, list(audience.watchers), self._revision)
        self._revision = revision

    def _candidates(self, change: Change) -> set[_Audience]:
        facts = [fact for item in (change.old, change.new) if item for fact in item.facts.items()]
        return self._unindexed.union(*(self._needing.get(fact, ()) for fact in facts))

    def _write(self, audience: _Audience, watchers: Iterable[Watcher], events: list[bytes]) -> None:
        chunks = list(map(_chunk, pieces(events)))
        behind = []
        for watcher in watchers:
            if not (transport := watcher.transport).is_closing():
                for chunk in chunks:
                    transport.write(chunk)
                if transport.get_write_buffer_size():
                    behind.append(watcher)
        if behind:
            self._dismiss(audience, behind, self._revision)

    def _dismiss(self, audience: _Audience, watchers: list[Watcher], position: int) -> None:
        for watcher in watchers:
            watcher.position = position
            watcher.dismissed.set()
        audience.watchers.difference_update(watchers)
        if not audience.watchers:
            del self._audiences[audience.selector]
            peers = self._needing[audience.fact] if audience.fact else self._unindexed
            peers.remove(audience)
            if audience.fact and not peers:
                del self._needing[audience.fact]
