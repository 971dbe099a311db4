"""Keeps what one connection holds small, however large the objects that pass through it.

TLS encrypts for each connection apart, so whatever is written to one is a copy. OpenSSL's buffer
for that copy grows to the most that it ever held, and never shrinks.
"""

import asyncio
import socket
from collections.abc import Iterable, Iterator
from typing import Any, cast

PIECE_BYTES = 16 * 1024
"""The most for one write. It is also the most that one TLS record holds."""


def pieces(parts: Iterable[bytes]) -> Iterator[bytes | memoryview]:
    """The same bytes, with small parts joined and large ones cut, a piece at a time."""
    held = bytearray()
    for part in parts:
        rest = memoryview(part)
        while len(rest) >= (room := PIECE_BYTES - len(held)):
            piece, rest = rest[:room], rest[room:]
            if held:
                held += piece
            # A view where it can be: thousands of readers each hold one while they wait.
            yield _emptied(held) if held else piece
        held += rest
    if held:
        yield _emptied(held)


def limit_buffers(transport: asyncio.Transport) -> None:
    """From now on, a writer is paused as soon as the reader falls a few pieces behind."""
    transport.set_write_buffer_limits(high=1, low=0)
    # Beneath TLS is a second transport, which would hold 64 KiB. asyncio has no public way to it.
    cast(Any, transport)._ssl_protocol._transport.set_write_buffer_limits(high=0)
    # The kernel would queue megabytes for each. This does not limit what is in flight.
    connection = transport.get_extra_info("socket")
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * PIECE_BYTES)


def _emptied(held: bytearray) -> bytes:
    piece = bytes(held)
    held.clear()
    return piece
