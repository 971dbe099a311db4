"""The agent's client of the Kubernetes API. The official one is too large to ship to hosts."""

import argparse
import asyncio
import json
import random
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, Generic, Protocol, TypeVar

import aiohttp

from agent.daemon import record
from infra.client_tls import from_files
from infra.errors import KubespokeError
from infra.protocol.objects import Object

CLIENT_FLAGS: dict[str, type] = dict.fromkeys(
    ("server", "trust", "client_certificate", "client_key"), str
)
"""The flags that `connect` reads."""

ANSWER_SECONDS = 60
# Below the 350 s after which an NLB silently drops an idle connection.
WATCH_SECONDS = 300
WATCH_TIMEOUT = aiohttp.ClientTimeout(sock_connect=5, sock_read=90)
"""The API server sends a bookmark every minute, so a watch that is silent for longer is dead."""
NODES = "/api/v1/nodes"
_AT_ONCE = 20
METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
"""Two smaller forms of a list, to `accept`."""
_JSON = "application/json"
_MEDIA = {"PATCH": "application/merge-patch+json"}
_STRATEGIC = "application/strategic-merge-patch+json"


class ApiError(KubespokeError):
    """`status` is 0 when there was no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def timed_out(self) -> bool:
        return isinstance(self.__cause__, TimeoutError)

    @property
    def passing(self) -> bool:
        """Nobody said no, so a later try may work."""
        return self.status in (0, 429) or self.status >= 500


class Mirror(Protocol):
    """A local copy of the objects that `ClusterApi.follow` lists and watches."""

    def reset(self, objects: list[Object], /) -> None: ...

    def change(self, changed: Object, /, *, gone: bool) -> None: ...


T = TypeVar("T")


class Copies(Generic[T]):
    """A mirror that keeps what `read` makes of each object, unless that is None.

    `key` is a field of their metadata. `on_change` gets that of each whose copy has changed.
    """

    def __init__(
        self,
        read: Callable[[Object], T | None],
        on_change: Callable[[str], object],
        key: str = "name",
    ) -> None:
        self.items: dict[str, T] = {}
        self.listed = False
        self._read, self._on_change, self._key = read, on_change, key

    def key_of(self, found: Object) -> str:
        return str(found["metadata"][self._key])

    def reset(self, objects: list[Object]) -> None:
        for key in self.items.keys() - set(map(self.key_of, objects)):
            del self.items[key]
            self._on_change(key)
        for each in objects:
            self.change(each, gone=False)
        self.listed = True

    def change(self, changed: Object, *, gone: bool) -> None:
        key = self.key_of(changed)
        before = self.items.pop(key, None)
        if not gone and (copy := self._read(changed)) is not None:
            self.items[key] = copy
        if self.items.get(key) != before:
            self._on_change(key)

    def doubt(self, error: ApiError) -> None:
        """An `on_error` for a controller that must not act on copies which may be stale."""
        record_error(error)
        self.listed = False


class ClusterApi:
    """A `timeout` takes the place of the usual limit on each request's total time.

    `server_name` is what the server's certificate must say, if that is not the host of its URL.
    """

    def __init__(
        self,
        session: aiohttp.ClientSession,
        timeout: aiohttp.ClientTimeout | None = None,
        server_name: str | None = None,
    ) -> None:
        self._session, self._timeout, self._server_name = session, timeout, server_name

    async def call(self, method: str, path: str, body: Object | None = None) -> Object:
        answer: Object = json.loads(await self.raw(method, path, body))
        return answer

    async def raw(self, method: str, path: str, body: Object | None = None) -> bytes:
        async with self._open(method, path, body=body) as response:
            return await response.read()

    async def get(self, path: str, query: Mapping[str, str], accept: str = "*/*") -> Object:
        async with self._open("GET", path, query=query, accept=accept) as response:
            answer: Object = json.loads(await response.read())
            return answer

    async def if_there(self, path: str) -> Object | None:
        with unless(404):
            return await self.call("GET", path)
        return None

    async def write(self, collection: str, body: Object) -> None:
        """Merges it into the object of its name, or else creates that."""
        with unless(404):
            await self.raw("PATCH", f"{collection}/{body['metadata']['name']}", body)
            return
        await self.raw("POST", collection, body)

    async def patch_status(self, path: str, patch: Object) -> None:
        """A strategic merge, which leaves the conditions that it does not name."""
        async with self._open("PATCH", f"{path}/status", body=patch, media=_STRATEGIC) as response:
            await response.read()

    async def delete_pod(self, namespace: str, name: str, uid: str, grace: int | None) -> None:
        """Never a successor of the same name. Without a `grace`, it has its own period."""
        options = {"preconditions": {"uid": uid}, "gracePeriodSeconds": grace}
        with unless(404, 409):
            await self.raw("DELETE", f"/api/v1/namespaces/{namespace}/pods/{name}", options)

    async def patch_nodes(self, patches: Mapping[str, Object]) -> None:
        async def patch(name: str) -> None:
            with unless(404):
                await self.raw("PATCH", f"{NODES}/{name}", patches[name])

        await side_by_side(map(patch, patches))

    async def pages(
        self, path: str, selectors: Mapping[str, str], size: int = 500
    ) -> AsyncIterator[Object]:
        """A list, a page at a time. Each page has the resource version to watch from."""
        query = {**selectors, "limit": str(size)}
        while True:
            yield (page := await self.get(path, query))
            if not (token := page["metadata"].get("continue")):
                return
            query["continue"] = token

    async def read_all(self, path: str, selectors: Mapping[str, str]) -> tuple[list[Object], str]:
        """The objects, and the resource version to watch from."""
        objects = []
        async for page in self.pages(path, selectors):
            objects += page["items"]
        return objects, page["metadata"]["resourceVersion"]

    async def watch(
        self, path: str, selectors: Mapping[str, str], version: str, seconds: int = WATCH_SECONDS
    ) -> AsyncIterator[list[Object]]:
        """Events and bookmarks, in the batches in which they arrive. An ERROR event is raised.

        The first batch is empty, and says that the watch is open.
        """
        query = {
            **selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": version,
            "timeoutSeconds": str(seconds),
        }
        async with self._open("GET", path, query=query, seconds=seconds + 10) as response:
            yield []
            # Not by aiohttp's own lines, which are limited to less than an object may be.
            rest = b""
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                events = [json.loads(line) for line in lines]
                yield [each for each in events if each["type"] != "ERROR"]
                if events and events[-1]["type"] == "ERROR":
                    raise ApiError(events[-1]["object"]["code"], events[-1]["object"]["message"])

    async def follow(
        self,
        path: str,
        selectors: Mapping[str, str],
        mirror: Mirror,
        on_error: Callable[[ApiError], None],
    ) -> None:
        """Keeps the mirror current for ever. After any error it starts from a fresh list."""
        while True:
            try:
                objects, version = await self.read_all(path, selectors)
                mirror.reset(objects)
                del objects
                while True:
                    async for events in self.watch(path, selectors, version):
                        for event in events:
                            if event["type"] != "BOOKMARK":
                                mirror.change(event["object"], gone=event["type"] == "DELETED")
                            version = event["object"]["metadata"]["resourceVersion"]
            except ApiError as error:
                on_error(error)
                await asyncio.sleep(random.uniform(1, 3))  # every node may have met this error

    @asynccontextmanager
    async def send(
        self, method: str, path: str, query: Mapping[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Any answer, a refusal too. The options are aiohttp's."""
        if self._timeout:
            options["timeout"] = self._timeout
        try:
            async with self._session.request(
                method, path, params=query, server_hostname=self._server_name, **options
            ) as response:
                yield response
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"{method} {path}: {str(error) or 'no answer'}") from error

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        *,
        body: Object | None = None,
        query: Mapping[str, str] | None = None,
        accept: str = "*/*",
        media: str | None = None,
        seconds: int = ANSWER_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        headers = {"Accept": accept, "Content-Type": media or _MEDIA.get(method, _JSON)}
        timeout = aiohttp.ClientTimeout(total=seconds)
        async with self.send(
            method, path, query or {}, json=body, headers=headers, timeout=timeout
        ) as response:
            if not response.ok:
                said = (await response.text(errors="replace"))[:500]
                raise ApiError(response.status, f"{method} {path}: {response.status} {said}")
            yield response


@contextmanager
def unless(*harmless: int) -> Iterator[None]:
    """Suppresses an ApiError with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in harmless:
            raise


async def side_by_side(calls: Iterable[Awaitable[object]]) -> None:
    """A few at a time, so that thousands of them do not fill the API's queues."""
    waiting = iter(calls)

    async def work() -> None:
        for call in waiting:
            await call

    await asyncio.gather(*(work() for _ in range(_AT_ONCE)))


def record_error(error: ApiError) -> None:
    record("api-error", why=str(error))


def connect(options: argparse.Namespace, name: str) -> AbstractAsyncContextManager[ClusterApi]:
    tls = from_files(options.trust, options.client_certificate, options.client_key)
    return cluster_api(options.server, tls, name)


def named(name: str) -> dict[str, str]:
    """The selectors for one object, which is all that a node may list or watch of most kinds."""
    return {"fieldSelector": f"metadata.name={name}"}


@asynccontextmanager
async def cluster_api(
    server: str,
    tls: ssl.SSLContext,
    name: str,
    timeout: aiohttp.ClientTimeout | None = None,
    *,
    connections: int = 0,
) -> AsyncIterator[ClusterApi]:
    async with session_to(server, tls, name, connections) as session:
        yield ClusterApi(session, timeout)


def session_to(
    server: str, tls: ssl.SSLContext, name: str, connections: int = 0
) -> aiohttp.ClientSession:
    """`name` is the user agent, which the audit log shows. 0 `connections` is no limit."""
    connector = aiohttp.TCPConnector(ssl=tls, limit=connections)
    return aiohttp.ClientSession(server, connector=connector, headers={"User-Agent": name})
