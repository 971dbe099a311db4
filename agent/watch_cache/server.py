"""Kubernetes' read-only API, answered from memory."""

import re
from collections import Counter
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import HttpVersion11, web

from agent.watch_cache.callers import Seats, TokenKeys, identify
from agent.watch_cache.objects import key_of
from agent.watch_cache.query import RETRY_SECONDS, Query, RefusalError
from agent.watch_cache.reading import Reply, StalledError, send_list, send_object, send_watch
from agent.watch_cache.resource import Resource

STALE_HEADER = "Kubespoke-Stale-Seconds"
_WARN_SECONDS = 5

_PATH = re.compile(
    r"(?P<prefix>/api/[^/]+|/apis/[^/]+/[^/]+)(/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<plural>[^/]+)(/(?P<name>[^/]+))?"
)


@dataclass(kw_only=True)
class Cache:
    resources: list[Resource]
    keys: TokenKeys
    seats: Seats
    stall_seconds: int
    reader: str | None = None
    """The one user that it serves, if not every node and pod."""
    version: dict[str, Any] = field(default_factory=dict)
    answers: Counter[int] = field(default_factory=Counter)
    dropped: int = 0

    @property
    def awaited(self) -> list[str]:
        """What has not arrived yet. Once it all has, the cache serves on, whatever the API does."""
        missing = [resource.name for resource in self.resources if not resource.synced]
        return missing + (["token keys"] if self.resources and not self.keys.keys else [])

    async def answer(self, request: web.Request) -> web.StreamResponse:
        try:
            response = await self._answer(request)
        except RefusalError as refusal:
            again = {"Retry-After": str(RETRY_SECONDS)} if refusal.passing else {}
            response = web.json_response(refusal.status(), status=refusal.code, headers=again)
        self.answers[response.status] += 1
        return response

    def caller_of(self, request: web.Request) -> str:
        certificate = request.get_extra_info("peercert")
        caller = identify(certificate, request.headers.get("Authorization", ""), self.keys)
        if self.reader and not caller.startswith(f"{self.reader}/"):
            raise RefusalError(403, f"this cache serves only {self.reader}; ask the API")
        return caller

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        if awaited := self.awaited:
            raise RefusalError(503, f"the cache has yet to read {', '.join(awaited)}; try again")
        caller = self.caller_of(request)
        _check_protocol(request)
        path = f"/{request.match_info['path']}".rstrip("/")
        if not (parts := _PATH.fullmatch(path)):
            if document := (discovery(self.resources) | {"/version": self.version}).get(path):
                return web.json_response(document)
            raise RefusalError(404, "the cache serves nothing at this path; ask the API")
        resource = self._served(parts["prefix"], parts["plural"], parts["namespace"])
        reply = Reply(request, _staleness(resource), self.stall_seconds)
        if name := parts["name"]:
            if not (item := resource.store.items.get(key_of(parts["namespace"], name))):
                message = f'{resource.name} "{name}" not found'
                raise RefusalError(404, message, name=name, kind=parts["plural"])
            return await self._deliver(send_object(item, reply), reply)
        query = Query.parse(resource.name, parts["namespace"], request.query)
        with self.seats.taken_by(caller):
            send = send_watch if query.watch else send_list
            return await self._deliver(send(resource, query, reply), reply)

    async def _deliver(self, sending: Awaitable[None], reply: Reply) -> web.StreamResponse:
        try:
            await sending
        except (StalledError, ConnectionError) as error:
            self.dropped += isinstance(error, StalledError)
            reply.abort()
        return reply.response

    def _served(self, prefix: str, plural: str, namespace: str | None) -> Resource:
        for resource in self.resources:
            if (resource.prefix, resource.described["name"]) == (prefix, plural):
                if not resource.described["namespaced"]:
                    if namespace is None:
                        return resource
                elif resource.namespaces is None or namespace in resource.namespaces:
                    return resource
                else:
                    listed = ", ".join(resource.namespaces)
                    raise RefusalError(403, f"the cache serves {plural} only in {listed}; name one")
        served = ", ".join(resource.name for resource in self.resources)
        what = f"only {served}" if served else "no resource yet"
        raise RefusalError(404, f"the cache serves {what}; `cache.resources` names them")


def _check_protocol(request: web.Request) -> None:
    if request.method != "GET":
        raise RefusalError(405, "the cache is read-only; send writes to the API")
    if request.version < HttpVersion11:
        raise RefusalError(400, "the cache speaks HTTP/1.1; use a newer client")
    # `as=` asks for a table or for metadata alone, which is not what the cache holds.
    wanted = [each for each in request.headers.get("Accept", "*/*").split(",") if "as=" not in each]
    if not any(re.match(r"\s*(\*/\*|application/(\*|json))", each) for each in wanted):
        raise RefusalError(406, "the cache serves whole objects as JSON; accept application/json")


def _staleness(resource: Resource) -> dict[str, str]:
    seconds = int(resource.stale_seconds)
    warning = f'299 - "the cache last heard from the API server {seconds} s ago"'
    return {STALE_HEADER: str(seconds)} | ({"Warning": warning} if seconds >= _WARN_SECONDS else {})


def discovery(resources: Iterable[Resource]) -> dict[str, dict[str, Any]]:
    """The API discovery documents of what the cache serves, by path."""
    lists: dict[str, dict[str, Any]] = {"/api/v1": _resource_list("v1")}
    groups: dict[str, dict[str, Any]] = {}
    for resource in resources:
        if resource.prefix not in lists:
            lists[resource.prefix] = _resource_list(resource.api_version)
            name, _, version = resource.api_version.partition("/")
            entry = {"groupVersion": resource.api_version, "version": version}
            group = {"name": name, "versions": [], "preferredVersion": entry}
            groups.setdefault(name, group)["versions"].append(entry)
        read_only = resource.described | {"verbs": ["get", "list", "watch"]}
        lists[resource.prefix]["resources"].append(read_only)
    return {
        "/api": {"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []},
        "/apis": {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(groups.values())},
        **{f"/apis/{n}": {"kind": "APIGroup", "apiVersion": "v1"} | g for n, g in groups.items()},
        **lists,
    }


def _resource_list(version: str) -> dict[str, Any]:
    return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": []}
