"""A small client of the Kubernetes API. The official one is too large to ship to hosts."""

import argparse
import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Protocol

import aiohttp

from agent.serving import record
from infra.errors import KubespokeError
from infra.protocol.objects import Object

ANSWER_SECONDS = 60
# Below the 350 s after which a load balancer drops an idle connection without a word.
WATCH_SECONDS = 300
_MEDIA = {"PATCH": "application/merge-patch+json"}


class ApiError(KubespokeError):
    """`status` is 0 when there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def passing(self) -> bool:
        """Nobody said no, so a later try may work."""
        return self.status in (0, 429) or self.status >= 500


class Mirror(Protocol):
    def reset(self, objects: list[Object], /) -> None: ...

    def change(self, changed: Object, /, *, gone: bool) -> None: ...


class ClusterApi:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def call(self, method: str, path: str, body: Object | None = None) -> Object:
        answer: Object = json.loads(await self.raw(method, path, body))
        return answer

    async def raw(self, method: str, path: str, body: Object | None = None) -> bytes:
        async with self._open(method, path, body, {}, ANSWER_SECONDS) as response:
            return await response.read()

    async def read_all(self, path: str, selectors: Mapping[str, str]) -> tuple[list[Object], str]:
        """The objects, and the version to watch from."""
        objects, query = [], {**selectors, "limit": "500"}
        while True:
            async with self._open("GET", path, None, query, ANSWER_SECONDS) as response:
                page = await response.json()
            objects += page["items"]
            if not page["metadata"].get("continue"):
                return objects, page["metadata"]["resourceVersion"]
            query["continue"] = page["metadata"]["continue"]

    async def follow(
        self,
        path: str,
        selectors: Mapping[str, str],
        mirror: Mirror,
        troubled: Callable[[ApiError], None],
    ) -> None:
        """Keeps the mirror current for ever. After any trouble it starts from a fresh list."""
        while True:
            try:
                objects, version = await self.read_all(path, selectors)
                mirror.reset(objects)
                del objects
                while True:
                    version = await self._watch(path, selectors, version, mirror)
            except ApiError as error:
                troubled(error)
                await asyncio.sleep(2)

    async def _watch(
        self, path: str, selectors: Mapping[str, str], version: str, mirror: Mirror
    ) -> str:
        query = {
            **selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(WATCH_SECONDS),
        }
        async with self._open("GET", path, None, query, WATCH_SECONDS + 10) as response:
            # Not by the client's own lines, which are limited to less than an object may be.
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    kind, changed = event["type"], event["object"]
                    if kind == "ERROR":
                        raise ApiError(changed["code"], changed["message"])
                    if kind != "BOOKMARK":
                        mirror.change(changed, gone=kind == "DELETED")
                    version = changed["metadata"]["resourceVersion"]
        return version

    @asynccontextmanager
    async def _open(
        self, method: str, path: str, body: Object | None, query: Mapping[str, str], seconds: int
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._session.request(
                method,
                path,
                params=query,
                json=body,
                headers={"Content-Type": _MEDIA.get(method, "application/json")},
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as response:
                if not response.ok:
                    said = (await response.text(errors="replace"))[:500]
                    raise ApiError(response.status, f"{method} {path}: {response.status} {said}")
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"{method} {path}: {str(error) or 'no answer'}") from error


@contextmanager
def unless(*harmless: int) -> Iterator[None]:
    """Suppresses an ApiError with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in harmless:
            raise


def record_error(error: ApiError) -> None:
    record("api-error", why=str(error))


def client_parser(description: str | None) -> argparse.ArgumentParser:
    """Takes the options that `connect` reads."""
    parser = argparse.ArgumentParser(description=description)
    for name in ("server", "trust", "certificate", "key"):
        parser.add_argument(f"--{name}", required=True)
    return parser


def connect(options: argparse.Namespace, name: str) -> AbstractAsyncContextManager[ClusterApi]:
    tls = ssl.create_default_context(cafile=options.trust)
    tls.load_cert_chain(options.certificate, options.key)
    return cluster_api(options.server, tls, name)


@asynccontextmanager
async def cluster_api(server: str, tls: ssl.SSLContext, name: str) -> AsyncIterator[ClusterApi]:
    connector = aiohttp.TCPConnector(ssl=tls, limit=0)
    headers = {"User-Agent": name}
    async with aiohttp.ClientSession(server, connector=connector, headers=headers) as session:
        yield ClusterApi(session)
