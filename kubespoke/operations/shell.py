"""A root shell on a host, over the channel."""

import asyncio
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress

from aiohttp import ClientWebSocketResponse, WSMsgType

from infra.aws.account import LiveAccount
from infra.aws.failures import plain_errors
from infra.fleet import Fleet
from infra.protocol.channel import SHELL
from kubespoke.operations.clients.agent import Channel, channel_to
from kubespoke.operations.clients.credentials.cas import operator_name
from kubespoke.operations.clients.hosts import find_host
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.log_archive import LogArchive

_CHUNK = 64 * 1024


def open_shell(fleet: Fleet, wanted: str, command: Sequence[str]) -> int:
    """The command's exit status."""
    account = LiveAccount.of(fleet)
    channel = channel_to(account, host := find_host(account, fleet.name, wanted))
    with plain_errors("record the shell in the audit trail"):
        LogArchive(account, host.names).record_shell(operator_name(account), host.id, command)
    return asyncio.run(_session(channel, command))


async def _session(channel: Channel, command: Sequence[str]) -> int:
    at_a_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    terminal = at_a_terminal and {"type": os.environ.get("TERM", "dumb"), "size": _size()}
    async with channel.stream(SHELL) as socket:
        await socket.send_json({"command": list(command), "terminal": terminal})
        loop = asyncio.get_running_loop()
        threading.Thread(target=_forward_input, args=(socket, loop), daemon=True).start()
        with _raw(socket, loop) if terminal else nullcontext():
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    return int(message.json()["status"])
                if message.type is WSMsgType.BINARY:
                    output = (sys.stdout if message.data[0] == 1 else sys.stderr).buffer
                    output.write(message.data[1:])
                    output.flush()
    raise UnavailableError(f"the connection to {channel.host.id} was lost, which ends the shell")


def _forward_input(socket: ClientWebSocketResponse, loop: asyncio.AbstractEventLoop) -> None:
    with suppress(OSError, RuntimeError, CancelledError):  # it is over
        while typed := os.read(sys.stdin.fileno(), _CHUNK):
            asyncio.run_coroutine_threadsafe(socket.send_bytes(typed), loop).result()
        asyncio.run_coroutine_threadsafe(socket.send_json({"end": True}), loop).result()


@contextmanager
def _raw(socket: ClientWebSocketResponse, loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """The host's terminal does the echo and the line editing, and takes Ctrl-C."""
    before = termios.tcgetattr(sys.stdin)
    loop.add_signal_handler(
        signal.SIGWINCH, lambda: loop.create_task(socket.send_json({"size": _size()}))
    )
    tty.setraw(sys.stdin, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def _size() -> tuple[int, int]:
    return termios.tcgetwinsize(sys.stdout)
