"""Lists and watches, sent no faster than their reader takes them."""

import asyncio
import random
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import cast

from aiohttp import web

from agent.cache.fanout import BACKLOG_BYTES, Watcher
from agent.cache.objects import encode, event
from agent.cache.query import Query, continue_token
from agent.cache.refusal import RefusalError
from agent.cache.resource import Resource

WATCH_SECONDS = (240, 300)
"""A watch ends before the load balancer would forget it, which is after 350 idle seconds."""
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
        self.transport.set_write_buffer_limits(BACKLOG_BYTES)
        await self.response.prepare(self._request)

    async def send(self, parts: Iterable[bytes]) -> None:
        batch = bytearray()
        for part in parts:
            batch += part
            if len(batch) > BACKLOG_BYTES:
                await self._write(bytes(batch))
                batch.clear()
                await asyncio.sleep(0)  # a long list must not hold up everyone's events
        await self._write(bytes(batch))

    async def _write(self, content: bytes) -> None:
        try:
            async with asyncio.timeout(self._stall_seconds):
                if content:
                    await self.response.write(content)
                await self._request.writer.drain()
        except TimeoutError:
            raise StalledError from None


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
    await reply.send(b"," * (i > 0) + item.encoded for i, item in enumerate(items))
    await reply.send([b"]}\n"])


async def send_watch(resource: Resource, query: Query, reply: Reply) -> None:
    store, first = resource.store, []
    if query.initial_events:
        await _catch_up(resource, query.revision)
        first = list(store.matching(query.selector, store.revision))
    start = store.revision if query.initial_events else query.revision or store.revision
    watcher = Watcher(query.selector, reply.transport, query.bookmarks, start)
    await reply.begin()
    await reply.send(event("ADDED", item.encoded) for item in first)
    del first
    if query.marks_their_end:
        end = {"k8s.io/initial-events-end": "true"}
        await reply.send([resource.bookmark(start, annotations=end)])
    longest = random.uniform(*WATCH_SECONDS)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(query.timeout or longest, longest)):
                await _follow(resource, watcher, reply)
        if query.bookmarks:
            await reply.send([resource.bookmark(watcher.position)])
    except RefusalError as refusal:
        await reply.send([event("ERROR", encode(refusal.status()))])


async def _follow(resource: Resource, watcher: Watcher, reply: Reply) -> None:
    await resource.reach(watcher.position)
    while True:
        while changes := resource.store.since(watcher.position, _CHANGES_AT_ONCE):
            await reply.send(change.seen_through(watcher.selector) for change in changes)
            watcher.position = changes[-1].revision
        watcher.position = resource.store.revision
        with resource.fanout.including(watcher):
            await watcher.dismissed.wait()
        await reply.send([])


async def _catch_up(resource: Resource, revision: int) -> None:
    try:
        async with asyncio.timeout(CATCH_UP_SECONDS):
            await resource.reach(revision)
    except TimeoutError:
        # By this cause, client-go knows to ask again with no version.
        cause = {"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}
        message = f"{cause['message']}: {revision}, current: {resource.store.revision}"
        raise RefusalError(504, message, causes=[cause]) from None
