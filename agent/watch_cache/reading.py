"""Objects, lists and watches, sent no faster than their reader takes them."""

import asyncio
import random
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import cast

from aiohttp import web

from agent.watch_cache.fanout import Watcher
from agent.watch_cache.objects import Item, encode, event, event_parts
from agent.watch_cache.pacing import PIECE_BYTES, limit_buffers, pieces
from agent.watch_cache.query import Query, RefusalError, continue_token
from agent.watch_cache.resource import Resource

WATCH_SECONDS = (240, 300)
"""A watch ends before the NLB would forget it, which is after 350 idle seconds."""
CATCH_UP_SECONDS = 3
_CHANGES_AT_ONCE = 500


class StalledError(Exception):
    """A reader has stopped reading."""


class Reply:
    def __init__(self, request: web.Request, headers: dict[str, str], stall_seconds: int) -> None:
        self._request, self._stall_seconds = request, stall_seconds
        self.response = web.StreamResponse(headers=headers)
        self.response.content_type = "application/json"
        self.transport = cast(asyncio.Transport, request.transport)

    async def begin(self) -> None:
        if self._request.transport is None or self.transport.is_closing():
            raise ConnectionResetError
        limit_buffers(self.transport)
        await self.response.prepare(self._request)

    async def send(self, parts: Iterable[bytes]) -> None:
        for piece in pieces(parts):
            await self._write(piece)
            if len(piece) == PIECE_BYTES:
                await asyncio.sleep(0)  # a long list must not hold up everyone's events

    async def drain(self) -> None:
        await self._write(b"")

    def abort(self) -> None:
        if self._request.transport:
            self.transport.abort()

    async def _write(self, content: bytes | memoryview) -> None:
        try:
            async with asyncio.timeout(self._stall_seconds):
                if content:
                    await self.response.write(content)
                await self._request.writer.drain()
        except TimeoutError:
            raise StalledError from None


async def send_object(item: Item, reply: Reply) -> None:
    reply.response.content_length = len(item.encoded)
    await reply.begin()
    await reply.send([item.encoded])


async def send_list(resource: Resource, query: Query, reply: Reply) -> None:
    await _catch_up(resource, query.revision)
    revision = query.revision if query.exact else resource.store.revision
    matching = resource.store.matching(query.selector, revision, query.after)
    items = list(islice(matching, query.limit or None))
    metadata = {"resourceVersion": str(revision)}
    if next(matching, None):
        metadata["continue"] = continue_token(revision, items[-1].key)
    kind = f"{resource.described['kind']}List"
    head = encode(resource.typed | {"kind": kind, "metadata": metadata})
    await reply.begin()
    await reply.send([head[:-1], b',"items":['])
    await reply.send(
        part for i, item in enumerate(items) for part in (b"," * (i > 0), item.encoded)
    )
    await reply.send([b"]}\n"])


async def send_watch(resource: Resource, query: Query, reply: Reply) -> None:
    store, first = resource.store, []
    if query.initial_events:
        await _catch_up(resource, query.revision)
        first = list(store.matching(query.selector, store.revision))
    start = store.revision if query.initial_events else query.revision or store.revision
    watcher = Watcher(query.selector, reply.transport, query.bookmarks, start)
    await reply.begin()
    await reply.send(part for item in first for part in event_parts("ADDED", item.encoded))
    del first
    if query.marks_their_end:
        end = {"k8s.io/initial-events-end": "true"}
        await reply.send([resource.bookmark(start, annotations=end)])
    longest = random.uniform(*WATCH_SECONDS)
    deadline = asyncio.get_running_loop().time() + min(query.timeout or longest, longest)
    try:
        with suppress(TimeoutError):
            await _follow(resource, watcher, reply, deadline)
        if query.bookmarks:
            await reply.send([resource.bookmark(watcher.position)])
    except RefusalError as refusal:
        await reply.send([event("ERROR", encode(refusal.status()))])


async def _follow(resource: Resource, watcher: Watcher, reply: Reply, deadline: float) -> None:
    """The deadline cuts only waits short. In a send it would cut an event in two, and leave the
    watcher's position, where the client resumes, before events that the client has."""
    with resource.fanout.idle(watcher):
        async with asyncio.timeout_at(deadline):
            await resource.reach(watcher.position)
    while asyncio.get_running_loop().time() < deadline:
        if watcher.position == resource.store.revision:
            with resource.fanout.including(watcher):
                async with asyncio.timeout_at(deadline):
                    await watcher.dismissed.wait()
            await reply.drain()
        else:
            await _send_missed(resource, watcher, reply)


async def _send_missed(resource: Resource, watcher: Watcher, reply: Reply) -> None:
    events, position = _next_events(resource, watcher)
    await reply.send(events)
    watcher.position = position
    resource.fanout.events_sent += len(events)


def _next_events(resource: Resource, watcher: Watcher) -> tuple[list[bytes], int]:
    """About one piece's worth, and the revision that they bring the watcher to. With more, a slow
    reader would keep in memory what the history has let go."""
    changes = resource.store.since(watcher.position, _CHANGES_AT_ONCE)
    events, size = [], 0
    for change in changes:
        if seen := change.seen_through(watcher.selector):
            events.append(seen)
            if (size := size + len(seen)) >= PIECE_BYTES:
                return events, change.revision
    more = len(changes) == _CHANGES_AT_ONCE
    return events, changes[-1].revision if more else resource.store.revision


async def _catch_up(resource: Resource, revision: int) -> None:
    try:
        async with asyncio.timeout(CATCH_UP_SECONDS):
            await resource.reach(revision)
    except TimeoutError:
        # By this cause, client-go knows to ask again with no version.
        cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
        message = f"{cause['message']}: {revision}, current: {resource.store.revision}"
        raise RefusalError(504, message, causes=[cause]) from None
