"""Stops a run while the machine still has memory to spare."""

import asyncio
from contextlib import suppress

import psutil

from infra.errors import KubespokeError

RESERVE_GIB = 1.5


def default_limit_gib() -> float:
    return 0.75 * _available_gib()


async def guard_memory(limit_gib: float) -> None:
    while True:
        used, available = await asyncio.to_thread(_used_gib), _available_gib()
        if used > limit_gib:
            raise KubespokeError(
                f"stopped at {used:.1f} GiB of memory, over the limit of {limit_gib:.1f}; "
                "choose fewer --nodes, or raise --max-memory-gib"
            )
        if available < RESERVE_GIB:
            raise KubespokeError(
                f"stopped, as the machine has only {available:.1f} GiB of memory left; "
                "choose fewer --nodes, or end other programs"
            )
        await asyncio.sleep(2)


def _used_gib() -> float:
    total, this = 0, psutil.Process()
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**30


def _available_gib() -> float:
    return float(psutil.virtual_memory().available / 2**30)
