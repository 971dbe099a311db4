"""Keeping up with the API server: a list, then one watch, for each resource."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any

from agent.daemon import record
from agent.kubernetes import ApiError, ClusterApi
from agent.watch_cache.callers import TokenKeys
from agent.watch_cache.resource import Resource
from infra.errors import KubespokeError

PAGE = 1000
KEYS_SECONDS = 30
_WATCH_SECONDS = (600, 900)
_MAX_PAUSE_SECONDS = 5


class Upstream:
    def __init__(self, api: ClusterApi) -> None:
        self._api = api

    async def follow(self, resource: Resource) -> None:
        listed = False

        async def step() -> None:
            nonlocal listed
            if not listed:
                await self._discover(resource)
                await self._list(resource)
                listed = True
            try:
                await self._watch(resource)
            except ApiError as error:
                if error.status != 410:
                    raise
                listed = False

        await _for_ever(resource.name, step)

    async def follow_cluster(self, keys: TokenKeys, version: dict[str, Any]) -> None:
        async def step() -> None:
            version.update(await self._api.call("GET", "/version"))
            keys.trust(await self._api.call("GET", "/openid/v1/jwks"))
            await asyncio.sleep(KEYS_SECONDS)

        await _for_ever("token keys", step)

    async def _discover(self, resource: Resource) -> None:
        # Once: a watcher holds objects of the version that it began with.
        if resource.described:
            return
        plural, _, group = resource.name.partition(".")
        versions = (await self._api.call("GET", f"/apis/{group}"))["versions"] if group else []
        for version in [each["groupVersion"] for each in versions] or ["v1"]:
            listing = await self._api.call("GET", f"/apis/{version}" if group else "/api/v1")
            for entry in listing["resources"]:
                if entry["name"] == plural and "watch" in entry["verbs"]:
                    resource.api_version, resource.described = version, entry
                    return
        raise KubespokeError(f"the cluster has no {resource.name}; fix `cache.resources`")

    async def _list(self, resource: Resource) -> None:
        items = []
        # Encoded page by page, since a whole list as dicts would take several times the memory.
        async for page in self._api.pages(_path(resource), resource.selectors, PAGE):
            items += [resource.item(document) for document in page["items"]]
        resource.load(items, int(page["metadata"]["resourceVersion"]))
        record("listed", resource=resource.name, objects=len(resource.store.items))

    async def _watch(self, resource: Resource) -> None:
        version, seconds = str(resource.store.revision), random.randint(*_WATCH_SECONDS)
        heard = resource.lost_at or time.monotonic()
        try:
            async for events in self._api.watch(
                _path(resource), resource.selectors, version, seconds
            ):
                resource.follow(events)
                resource.lost_at, heard = None, time.monotonic()
            heard = time.monotonic()
        except ApiError as error:
            # A connection that was cut, and did not fall silent, was good until now.
            if resource.lost_at is None and not error.status and not error.timed_out:
                heard = time.monotonic()
            raise
        finally:
            resource.lost_at = heard


def _path(resource: Resource) -> str:
    """A watch takes one namespace or all, so with several the cache leaves the others out."""
    only = resource.followed if resource.described["namespaced"] else None
    within = f"/namespaces/{only[0]}" if only and len(only) == 1 else ""
    return f"{resource.prefix}{within}/{resource.described['name']}"


async def _for_ever(following: str, step: Callable[[], Awaitable[None]]) -> None:
    failures = 0
    while True:
        try:
            await step()
            failures = 0
        except KubespokeError as error:
            if failures % 10 == 0:
                record("cannot follow", what=following, cause=str(error))
            failures += 1
        await asyncio.sleep(min(0.1 + failures / 2, _MAX_PAUSE_SECONDS) * random.uniform(0.5, 1))
