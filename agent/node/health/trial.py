"""The test that a node must pass before it takes work."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from agent.node.health import gpus
from agent.node.health.checks import Check
from agent.node.health.commands import last_line, output_of
from infra.protocol.health import MESSAGE_LENGTH, TEST_FAILED, Fault, Remedy

SCRIPT_SECONDS = 600
SETTLE_READS = 6
"""Drivers may still be loading at boot."""


async def run_test(devices: Sequence[Check], script: Path, interval: float) -> Fault | None:
    for check in devices:
        for _ in range(SETTLE_READS):
            if not ((fault := await check.read()) and fault.fatal):
                break
            await asyncio.sleep(interval)
        else:
            return fault
    if problem := await gpus.diagnose() or await _own(script):
        return Fault(reason=TEST_FAILED, message=problem[:MESSAGE_LENGTH], remedy=Remedy.REBOOT)
    return None


async def _own(script: Path) -> str | None:
    if not script.exists():
        return None
    try:
        code, output = await output_of(str(script), seconds=SCRIPT_SECONDS)
    except TimeoutError:
        return f"the pool's test ran for over {SCRIPT_SECONDS} s"
    except OSError as error:
        return f"cannot run the pool's test: {error.strerror}"
    print(output, flush=True)
    return f"the pool's test ended with code {code}: {last_line(output)}" if code else None
