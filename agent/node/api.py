"""How a node's daemons reach the API: through the watch cache, if there is one and it answers."""

import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp

from agent.daemon import record
from agent.kubernetes import ApiError, ClusterApi, session_to
from infra.client_tls import from_files
from infra.protocol.cache import NODES_PREFIX, SILENCE_SECONDS

AVOID_SECONDS = 60
"""After the cache gave no answer, so that not every request waits for it."""
_CACHE_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=SILENCE_SECONDS)


class CachedApi(ClusterApi):
    """Watches go to the cache. Both servers use the same resource versions, so a watch that is cut
    off at one resumes at the other, and misses nothing.

    A list from the cache may be a moment old, so it is asked for one only with `lists`.
    """

    def __init__(
        self,
        session: aiohttp.ClientSession,
        timeout: aiohttp.ClientTimeout | None,
        cache: ClusterApi,
        *,
        lists: bool,
    ) -> None:
        super().__init__(session, timeout)
        self._cache, self._lists, self._avoid_until = cache, lists, 0.0

    @asynccontextmanager
    async def send(
        self, method: str, path: str, query: Mapping[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        cached = method == "GET" and (self._lists or "watch" in query)
        if cached and time.monotonic() > self._avoid_until:
            served = False
            try:
                async with self._cache.send(method, NODES_PREFIX + path, query, **options) as reply:
                    if served := reply.ok:
                        yield reply
            except ApiError as error:
                if error.status:  # the caller's own, such as a watch's 410
                    raise
                record("cache-lost", why=str(error))
                self._avoid_until = time.monotonic() + AVOID_SECONDS
            if served:
                return
        async with super().send(method, path, query, **options) as reply:
            yield reply


@asynccontextmanager
async def connect_by(
    kubeconfig: Path,
    name: str,
    timeout: aiohttp.ClientTimeout | None = None,
    *,
    cached_lists: bool = False,
) -> AsyncIterator[ClusterApi]:
    """With one that the agent has written. Its second cluster, if any, is the cache."""
    config = json.loads(kubeconfig.read_bytes())
    api, *caches = (each["cluster"] for each in config["clusters"])
    user = config["users"][0]["user"]
    tls = from_files(api["certificate-authority"], user["client-certificate"], user["client-key"])
    async with session_to(api["server"], tls, name) as session:
        if not caches:
            yield ClusterApi(session, timeout)
            return
        async with session_to(caches[0]["server"], tls, name) as to_cache:
            cache = ClusterApi(to_cache, _CACHE_TIMEOUT, caches[0]["tls-server-name"])
            yield CachedApi(session, timeout, cache, lists=cached_lists)
