"""As little of etcd's gRPC as kube-apiserver's health check needs. It stores and serves no data.

Every other call waits, as it would for etcd, and in the end is handed back as never begun. gRPC
then sends it to another endpoint by itself.
"""

import socket
import struct
from collections.abc import Callable
from contextlib import suppress

# From HTTP/2 (RFC 9113).
_PREFACE_BYTES = 24
_HEADER = struct.Struct("!3sBBI")
_DATA, _HEADERS, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 4, 6, 7, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4

# A gRPC message has five bytes of flag and length, and then its protobuf.
_READ_OF_THE_HEALTH_KEY = b"\x0a\x10/registry/health"
_NO_SUCH_KEY = b"\0\0\0\0\x02\x0a\x00"


def stand_in(client: socket.socket, until: Callable[[], bool]) -> None:
    """The socket's timeout says how often `until` is asked."""
    client.sendall(_frame(_SETTINGS))
    received, start = b"", _PREFACE_BYTES
    while not until():
        try:
            if not (data := client.recv(1 << 16)):
                return
        except TimeoutError:
            continue
        received += data
        while len(received) >= (body := start + _HEADER.size):
            length, kind, flags, stream = _HEADER.unpack_from(received, start)
            if len(received) < (end := body + int.from_bytes(length)):
                break
            client.sendall(_answer(kind, flags, stream, received[body:end]))
            received, start = received[end:], 0
    client.sendall(_frame(_GOAWAY, bytes(8)))  # no stream was processed, and there is no error
    # Closing with bytes unread would reset the connection, and the client might miss that frame.
    with suppress(TimeoutError):
        while client.recv(1 << 16):
            pass


def _answer(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    if kind in (_SETTINGS, _PING) and not flags & _ACK:
        return _frame(kind, payload if kind == _PING else b"", _ACK)
    if kind != _DATA or not payload:
        return b""
    # Or the calls that wait would use up the connection's window, and the health check with it.
    answer = _frame(_WINDOW_UPDATE, len(payload).to_bytes(4))
    if payload.startswith(_READ_OF_THE_HEALTH_KEY, 5):
        headers = _field(b":status", b"200") + _field(b"content-type", b"application/grpc")
        answer += _frame(_HEADERS, headers, _END_HEADERS, stream)
        answer += _frame(_DATA, _NO_SUCH_KEY, 0, stream)
        answer += _frame(_HEADERS, _field(b"grpc-status", b"0"), _END_HEADERS | _END_STREAM, stream)
    return answer


def _frame(kind: int, payload: bytes = b"", flags: int = 0, stream: int = 0) -> bytes:
    return _HEADER.pack(len(payload).to_bytes(3), kind, flags, stream) + payload


def _field(name: bytes, value: bytes) -> bytes:
    """HPACK's plainest form, which needs no table."""
    return bytes([0, len(name), *name, len(value), *value])
