"""Both ends of the socket over which the supervisor is asked to do something now."""

import logging
import socketserver
import threading
from collections.abc import Callable, Mapping

from infra.errors import KubespokeError
from sandbox.state import State
from sandbox.unix_sockets import ask, short_address

DONE = "done"
_SOCKET = "control"


def request(state: State, purpose: str, *words: str) -> None:
    try:
        answer = ask(state / _SOCKET, " ".join(words), timeout=300) or "the sandbox stopped"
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

    with short_address(state / _SOCKET) as address:
        server = socketserver.ThreadingUnixStreamServer(address, Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
