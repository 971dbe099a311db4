"""Thousands of tasks, TLS connections and watches from one process."""

import asyncio
import resource
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

from h2.connection import H2Connection
from h2.events import DataReceived, ResponseReceived

from agent.serving import use_small_buffers
from benchmarks.loadtest.machine import Machine
from infra.client_tls import present
from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair
from infra.plan import ports

AS_CLIENT_GO = "application/vnd.kubernetes.protobuf, */*"
"""To accept. The API server answers with the first, and the cache with the second."""

_OTHER_FILES = 1200

T = TypeVar("T")

Reader = Callable[[bytes], None]
"""Takes what one watch receives after its headers, in pieces of any size."""


def make_room_for(connections: int) -> None:
    """In this process, and for the files of those that it starts."""
    most, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[1], connections + _OTHER_FILES
    if most < needed:
        raise KubespokeError(
            f"{connections:,} nodes take {needed:,} open files, and the limit is {most:,}; "
            "raise `ulimit -Hn`, or choose fewer nodes"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    use_small_buffers()


def client_tls(pair: KeyPair) -> ssl.SSLContext:
    """For our own servers on loopback, which it does not verify.

    OpenSSL would send a trusted CA along with the certificate, as no kubelet does, and the API
    server would then check three signatures on each request in place of one.
    """
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    present(tls, pair)
    return tls


@asynccontextmanager
async def beside(work: Coroutine[None, None, None]) -> AsyncIterator[None]:
    """Runs `work` for as long as the block. If it fails, so does the block."""
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(work)
        yield
        task.cancel()


async def for_each(items: Iterable[T], act: Callable[[T], Awaitable[object]], at_once: int) -> None:
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            await act(item)

    async with asyncio.TaskGroup() as tasks:
        for _ in range(at_once):
            tasks.create_task(work())


@dataclass(frozen=True)
class Watch:
    """One connection. With several targets it speaks HTTP/2, which `tls` must then offer."""

    server: Machine
    tls: ssl.SSLContext
    targets: Sequence[str]
    accept: str = "application/json"


@asynccontextmanager
async def open_watches(watches: Iterable[tuple[Watch, Reader]]) -> AsyncIterator[None]:
    """The block begins once the servers have accepted them all."""
    transports = list[asyncio.Transport]()

    async def connect(pair: tuple[Watch, Reader]) -> None:
        host, kind = pair[0].server.host, _Streams if pair[0].targets[1:] else _Watcher
        port = ports.API_SERVER if host.spec.role == "api" else ports.CACHE
        try:
            async with asyncio.timeout(60):
                transport, watcher = await asyncio.get_running_loop().create_connection(
                    lambda: kind(*pair), host.address, port, ssl=pair[0].tls
                )
                transports.append(transport)
                status = await watcher.status
        except OSError as error:
            status = repr(error)
        if status != "200":
            raise KubespokeError(f"the {host.spec.role} host took no watch: {status}")

    try:
        await for_each(watches, connect, 50)
        yield
    finally:
        for transport in transports:
            transport.abort()
    await asyncio.sleep(1 + len(transports) / 3000)  # for the server to clear them away


class _Watcher(asyncio.Protocol):
    def __init__(self, watch: Watch, reader: Reader) -> None:
        self._watch, self._reader, self._head = watch, reader, b""
        self.status = asyncio.Future[str]()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        [target], accept = self._watch.targets, self._watch.accept
        request = f"GET {target} HTTP/1.1\r\nHost: api\r\nAccept: {accept}\r\n\r\n"
        cast(asyncio.Transport, transport).write(request.encode())

    def data_received(self, data: bytes) -> None:
        if self.status.done():
            self._reader(data)
            return
        self._head += data
        head, ended, body = self._head.partition(b"\r\n\r\n")
        if ended:
            self.status.set_result(head.split()[1].decode())
            self._reader(body)


class _Streams(_Watcher):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self._http = cast(asyncio.Transport, transport), H2Connection()
        self._statuses = list[bytes]()
        self._http.initiate_connection()
        for target in self._watch.targets:
            headers = {":method": "GET", ":scheme": "https", ":authority": "api", ":path": target}
            headers["accept"] = self._watch.accept
            stream = self._http.get_next_available_stream_id()
            self._http.send_headers(stream, list(headers.items()), end_stream=True)
        self._transport.write(self._http.data_to_send())

    def data_received(self, data: bytes) -> None:
        for event in self._http.receive_data(data):
            if isinstance(event, DataReceived):
                self._reader(event.data)
                self._http.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, ResponseReceived):
                self._statuses.append(dict(event.headers)[b":status"])
                if len(self._statuses) == len(self._watch.targets):
                    self.status.set_result(max(self._statuses).decode())
        self._transport.write(self._http.data_to_send())
