"""Running a program that may never end."""

import asyncio
import os
import signal
from contextlib import suppress

_KEPT_BYTES = 1 << 20


async def output_of(*command: str, seconds: float) -> tuple[int, str]:
    """Its exit code and the end of its output. Raises TimeoutError, or OSError."""
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        # The agent's libraries are not for a script's own Python.
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        start_new_session=True,
    )
    assert process.stdout
    output = b""
    try:
        async with asyncio.timeout(seconds):
            while chunk := await process.stdout.read(_KEPT_BYTES):
                output = (output + chunk)[-_KEPT_BYTES:]
            return await process.wait(), output.decode(errors="replace")
    finally:
        # With no wait, since a process that is stuck in the driver does not end even now.
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def last_line(output: str) -> str:
    return output.strip().rpartition("\n")[2][-200:]
