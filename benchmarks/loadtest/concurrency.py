"""Thousands of tasks, TLS connections and watches from one process."""

import asyncio
import resource
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

from agent.serving import use_small_buffers
from benchmarks.loadtest.machine import Machine
from infra.client_tls import present
from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair
from infra.plan import ports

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


@dataclass(frozen=True, kw_only=True)
class Watch:
    server: Machine
    tls: ssl.SSLContext
    target: str
    accept: str = "application/json"


@asynccontextmanager
async def open_watches(watch: Watch, readers: list[Reader]) -> AsyncIterator[None]:
    """One connection each. The block begins once the server has accepted them all."""
    host, transports = watch.server.host, list[asyncio.Transport]()
    port = ports.API_SERVER if host.spec.role == "api" else ports.CACHE
    request = f"GET {watch.target} HTTP/1.1\r\nHost: api\r\nAccept: {watch.accept}\r\n\r\n".encode()

    async def connect(reader: Reader) -> None:
        try:
            async with asyncio.timeout(60):
                transport, watcher = await asyncio.get_running_loop().create_connection(
                    lambda: _Watcher(request, reader), host.address, port, ssl=watch.tls
                )
                transports.append(transport)
                status = await watcher.status
        except OSError as error:
            status = repr(error)
        if " 200 " not in status:
            raise KubespokeError(f"the {host.spec.role} host took no watch: {status}")

    try:
        await for_each(readers, connect, 50)
        yield
    finally:
        for transport in transports:
            transport.abort()
    await asyncio.sleep(1 + len(readers) / 3000)  # for the server to clear them away


class _Watcher(asyncio.Protocol):
    def __init__(self, request: bytes, reader: Reader) -> None:
        self._request, self._reader, self._head = request, reader, b""
        self.status = asyncio.Future[str]()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast(asyncio.Transport, transport).write(self._request)

    def data_received(self, data: bytes) -> None:
        if self.status.done():
            self._reader(data)
            return
        self._head += data
        head, ended, body = self._head.partition(b"\r\n\r\n")
        if ended:
            self.status.set_result(head.splitlines()[0].decode())
            self._reader(body)
