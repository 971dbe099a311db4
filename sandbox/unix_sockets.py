"""Unix sockets in the state directory, whose path may be longer than a socket's 107 bytes."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def short_address(path: Path) -> Iterator[str]:
    directory = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory}/{path.name}"
    finally:
        os.close(directory)


def ask(path: Path, line: str, *, timeout: float) -> str:
    """Sends one line, and returns all that the server says until it closes the connection."""
    with socket.socket(socket.AF_UNIX) as connection, short_address(path) as address:
        connection.settimeout(timeout)
        connection.connect(address)
        connection.sendall(f"{line}\n".encode())
        return connection.makefile().read()
