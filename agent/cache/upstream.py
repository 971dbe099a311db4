"""Keeping up with the API server: a list, then one watch, for each resource."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp

from agent.cache.callers import TokenKeys
from agent.cache.resource import Resource
from agent.serving import record
from infra.errors import KubespokeError

PAGE = 1000
KEYS_SECONDS = 30
SILENCE_SECONDS = 90
"""The API server sends a bookmark every minute, so a watch that is quieter than this is dead."""
_WATCH_SECONDS = (600, 900)
_MAX_PAUSE_SECONDS = 5


class _ExpiredError(KubespokeError):
    pass


class Upstream:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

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
            except _ExpiredError:
                listed = False

        await _for_ever(resource.name, step)

    async def follow_cluster(self, keys: TokenKeys, version: dict[str, Any]) -> None:
        async def step() -> None:
            version.update(await self._get("/version"))
            keys.trust(await self._get("/openid/v1/jwks"))
            await asyncio.sleep(KEYS_SECONDS)

        await _for_ever("token keys", step)

    async def _discover(self, resource: Resource) -> None:
        # Once: a watcher holds objects of the version that it began with.
        if resource.described:
            return
        plural, _, group = resource.name.partition(".")
        versions = (await self._get(f"/apis/{group}"))["versions"] if group else []
        for version in [each["groupVersion"] for each in versions] or ["v1"]:
            listing = await self._get(f"/apis/{version}" if group else "/api/v1")
            for entry in listing["resources"]:
                if entry["name"] == plural and "watch" in entry["verbs"]:
                    resource.api_version, resource.described = version, entry
                    return
        raise KubespokeError(f"the cluster has no {resource.name}; mend `cache.resources`")

    async def _list(self, resource: Resource) -> None:
        items, token = [], ""
        while True:
            page = await self._get(_path(resource), limit=str(PAGE), **{"continue": token})
            items += [resource.item(document) for document in page["items"]]
            if not (token := page["metadata"].get("continue")):
                break
        resource.load(items, int(page["metadata"]["resourceVersion"]))
        record("listed", resource=resource.name, objects=len(resource.store.items))

    async def _watch(self, resource: Resource) -> None:
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": str(resource.store.revision),
            "timeoutSeconds": str(random.randint(*_WATCH_SECONDS)),
        }
        heard, unfinished = resource.lost_at or time.monotonic(), b""
        try:
            async with self._session.get(_path(resource), params=query) as response:
                await _check(response)
                resource.lost_at, heard = None, time.monotonic()
                async for content in response.content.iter_any():
                    *lines, unfinished = (unfinished + content).split(b"\n")
                    events = [json.loads(line) for line in lines]
                    resource.follow([each for each in events if each["type"] != "ERROR"])
                    if events and events[-1]["type"] == "ERROR":
                        raise _failure(events[-1]["object"])
                    heard = time.monotonic()
            heard = time.monotonic()
        except aiohttp.ClientError as error:
            # A connection that was cut, and did not fall silent, was good until now.
            if resource.lost_at is None and not isinstance(error, TimeoutError):
                heard = time.monotonic()
            raise
        finally:
            resource.lost_at = heard

    async def _get(self, path: str, **query: str) -> Any:
        async with self._session.get(path, params=query) as response:
            await _check(response)
            return json.loads(await response.read())


def _path(resource: Resource) -> str:
    """A watch takes one namespace or all, so with several the cache leaves the others out."""
    only = resource.namespaces if resource.described["namespaced"] else None
    within = f"/namespaces/{only[0]}" if only and len(only) == 1 else ""
    return f"{resource.prefix}{within}/{resource.described['name']}"


async def _check(response: aiohttp.ClientResponse) -> None:
    if response.status != 200:
        raise _failure({"code": response.status, "message": (await response.text())[:500]})


def _failure(status: dict[str, Any]) -> KubespokeError:
    kind = _ExpiredError if status["code"] == 410 else KubespokeError
    return kind(f"the API server answered {status['code']}: {status['message']}")


async def _for_ever(following: str, step: Callable[[], Awaitable[None]]) -> None:
    failures = 0
    while True:
        try:
            await step()
            failures = 0
        except (aiohttp.ClientError, TimeoutError, KubespokeError) as error:
            if failures % 10 == 0:
                record("cannot follow", what=following, cause=str(error) or repr(error))
            failures += 1
        await asyncio.sleep(min(0.1 + failures / 2, _MAX_PAUSE_SECONDS) * random.uniform(0.5, 1))
