"""Thousands of watches, each on a connection of its own, read as cheaply as can be."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import cast

from benchmarks.loadtest.machine import Machine
from benchmarks.loadtest.waiting import for_each
from infra.errors import KubespokeError
from infra.plan import ports

Reader = Callable[[bytes], None]
"""Takes what one watch receives after its headers, in pieces of any size."""


@dataclass(frozen=True, kw_only=True)
class Watch:
    server: Machine
    tls: ssl.SSLContext
    target: str
    accept: str = "application/json"


@asynccontextmanager
async def audience(watch: Watch, readers: list[Reader]) -> AsyncIterator[None]:
    """The block begins once the server has accepted them all."""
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
