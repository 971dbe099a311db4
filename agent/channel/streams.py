"""What lasts for as long as an operator stays: a shell, and a journal that is followed."""

import asyncio
import json
import os
import sys
import termios
import uuid
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

from aiohttp import WSMsgType, web

from agent.channel.journal import entry_of, journalctl
from agent.daemon import record
from infra.protocol.channel import HEARTBEAT_SECONDS, LogQuery

_CHUNK = 64 * 1024
_LONGEST_ENTRY = 16 << 20
_DRAIN_SECONDS = 5


@asynccontextmanager
async def _accepted(request: web.Request) -> AsyncIterator[web.WebSocketResponse]:
    socket = web.WebSocketResponse(heartbeat=HEARTBEAT_SECONDS, compress=False)
    await socket.prepare(request)
    with suppress(ConnectionError):
        yield socket
    await socket.close()


async def follow(request: web.Request) -> web.WebSocketResponse:
    command = [*journalctl(LogQuery.parse(request.query)), "--follow"]
    async with _accepted(request) as socket:
        journal = await asyncio.create_subprocess_exec(*command, stdout=PIPE, limit=_LONGEST_ENTRY)

        async def send() -> None:
            assert journal.stdout
            async for line in journal.stdout:
                await socket.send_json(entry_of(json.loads(line)))

        await _first_of(send(), socket.receive())
        with suppress(ProcessLookupError):
            journal.kill()
    return socket


async def shell(request: web.Request, operator: str | None) -> web.WebSocketResponse:
    async with _accepted(request) as socket:
        order, unit = await socket.receive_json(), f"kubespoke-shell-{uuid.uuid4().hex[:8]}"
        record("shell", operator=operator, session=unit, command=order["command"])
        try:
            status = await (_on_a_terminal if order["terminal"] else _piped)(socket, unit, order)
        finally:  # also when the operator is cut off
            stop = ("systemctl", "stop", "--no-block", unit)
            await (await asyncio.create_subprocess_exec(*stop, stderr=PIPE)).communicate()
            record("shell ended", operator=operator, session=unit)
        await socket.send_json({"status": status})
    return socket


async def _start(unit: str, order: dict[str, Any], **streams: Any) -> Any:
    """In a unit of its own, since the channel has no privileges. systemd expands nothing in hex."""
    return await asyncio.create_subprocess_exec(
        *("systemd-run", "--quiet", "--pipe", "--wait", "--collect", f"--unit={unit}"),
        *("--description=An operator's shell", "--uid=root", "--send-sighup"),
        f"--setenv=PYTHONPATH={os.environ.get('PYTHONPATH', '')}",
        *(sys.executable, "-S", "-m", "agent.channel.login", json.dumps(order).encode().hex()),
        **streams,
    )


async def _piped(socket: web.WebSocketResponse, unit: str, order: dict[str, Any]) -> int | None:
    process = await _start(unit, order, stdin=PIPE, stdout=PIPE, stderr=PIPE)

    async def take(stdin: asyncio.StreamWriter) -> None:
        async for message in socket:
            with suppress(ConnectionError):  # the command need not read it all
                if message.type is WSMsgType.BINARY:
                    stdin.write(message.data)
                    await stdin.drain()
                else:
                    stdin.close()

    output = (_send(socket, 1, process.stdout), _send(socket, 2, process.stderr))
    await _first_of(take(process.stdin), asyncio.gather(*output, process.wait()))
    return cast(int | None, process.returncode)


async def _on_a_terminal(
    socket: web.WebSocketResponse, unit: str, order: dict[str, Any]
) -> int | None:
    loop, output = asyncio.get_running_loop(), asyncio.StreamReader()
    ours, theirs = os.openpty()
    termios.tcsetwinsize(ours, order["terminal"]["size"])
    process = await _start(unit, order, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    protocol = asyncio.StreamReaderProtocol(output)
    reading, _ = await loop.connect_read_pipe(lambda: protocol, os.fdopen(ours, "rb", 0))
    typing, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(ours), "wb", 0))

    async def take() -> None:
        async for message in socket:
            if message.type is WSMsgType.BINARY:
                typing.write(message.data)
            elif size := message.json().get("size"):
                termios.tcsetwinsize(ours, size)

    sending = asyncio.create_task(_send(socket, 1, output))
    await _first_of(take(), process.wait())
    await asyncio.wait([sending], timeout=0 if process.returncode is None else _DRAIN_SECONDS)
    reading.close()
    typing.abort()
    return cast(int | None, process.returncode)


async def _send(socket: web.WebSocketResponse, stream: int, output: asyncio.StreamReader) -> None:
    with suppress(OSError):  # how a terminal tells that its other end is closed
        while chunk := await output.read(_CHUNK):
            await socket.send_bytes(bytes([stream]) + chunk)


async def _first_of(*awaitables: Any) -> None:
    tasks = list(map(asyncio.ensure_future, awaitables))
    for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[1]:
        task.cancel()
