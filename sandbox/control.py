"""Both ends of the socket over which the supervisor is asked to do something now."""

import logging
import os
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from infra.errors import KubespokeError
from sandbox.state import State

DONE = "done"


def request(state: State, purpose: str, *words: str) -> None:
    try:
        with socket.socket(socket.AF_UNIX) as connection, _address(state) as address:
            connection.settimeout(300)
            connection.connect(address)
            connection.sendall(f"{' '.join(words)}\n".encode())
            answer = connection.makefile().read() or "the sandbox stopped"
    except OSError as error:
        answer = str(error)
    if answer != DONE:
        raise KubespokeError(f"cannot {purpose}: {answer}; see {state.log('supervisor')}")


def serve(state: State, commands: Mapping[str, Callable[..., None]]) -> None:
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            try:
                name, *arguments = self.rfile.readline().decode().split()
                commands[name](*arguments)
                self.wfile.write(DONE.encode())
            except Exception as error:
                logging.exception("a request failed")
                self.wfile.write(str(error).encode())

    with _address(state) as address:
        server = socketserver.ThreadingUnixStreamServer(address, Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()


@contextmanager
def _address(state: State) -> Iterator[str]:
    """A socket's path holds 107 bytes, and the state directory's may be longer."""
    directory = os.open(state.directory, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{directory}/control"
    finally:
        os.close(directory)
