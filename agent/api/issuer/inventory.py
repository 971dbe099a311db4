"""EC2 lookups for joining hosts, in rounds: the count of calls follows time, not the hosts."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping

from agent.api.issuer.checks import RefusalError
from agent.api.issuer.ec2 import ALIVE, Ec2, Instance
from infra.errors import KubespokeError

ROUND_SECONDS = 2.0
CACHE_SECONDS = 30.0

Outcome = dict[str, Instance] | str
"""What a round found, or why it failed."""


class Inventory:
    def __init__(self, ec2: Ec2, api_tags: Mapping[str, str]) -> None:
        self._ec2, self._api_tags = ec2, api_tags
        self._alive: dict[str, tuple[float, Instance]] = {}
        self._api_hosts: tuple[float, list[Instance]] = (-CACHE_SECONDS, [])
        self._wanted: set[str] = set()
        self._waiting = asyncio.Event()

    async def rounds(self, _: object) -> AsyncIterator[None]:
        """Lasts as long as the application."""
        self._next: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._run())
        yield
        task.cancel()

    async def look_up(self, instance_id: str) -> Instance | None:
        """Only the living are cached: EC2 may not list a new instance at once."""
        seen, instance = self._alive.get(instance_id, (0.0, None))
        if instance and _is_fresh(seen):
            return instance
        self._wanted.add(instance_id)
        self._waiting.set()
        # Shielded, or one caller that hangs up would cancel the round for all.
        outcome = await asyncio.shield(self._next)
        if isinstance(outcome, str):
            message = f"{outcome}; if this lasts, check the API hosts' role and their way to EC2"
            raise RefusalError(503, "ec2-unavailable", message, retry_after=5)
        return outcome.get(instance_id)

    @property
    def api_hosts(self) -> list[Instance]:
        """As of a recent round. Any lookup that succeeds has one behind it."""
        return self._api_hosts[1]

    async def _run(self) -> None:
        while True:
            await self._waiting.wait()
            self._waiting.clear()
            wanted, self._wanted = self._wanted, set()
            done, self._next = self._next, asyncio.get_running_loop().create_future()
            try:
                done.set_result(await self._round(wanted))
            except KubespokeError as error:
                done.set_result(str(error))
            except Exception as error:  # if this loop ended, every later join would hang
                done.set_result(f"EC2's answer could not be read: {error!r}")
            await asyncio.sleep(ROUND_SECONDS)

    async def _round(self, wanted: set[str]) -> dict[str, Instance]:
        now = time.monotonic()
        if not _is_fresh(self._api_hosts[0]):
            api_hosts = await asyncio.to_thread(self._ec2.alive_with, self._api_tags)
            self._api_hosts = (now, list(api_hosts.values()))
        found = await asyncio.to_thread(self._ec2.by_id, wanted)
        self._alive = {key: entry for key, entry in self._alive.items() if _is_fresh(entry[0])} | {
            key: (now, each) for key, each in found.items() if each.state in ALIVE
        }
        return found


def _is_fresh(seen: float) -> bool:
    return time.monotonic() - seen < CACHE_SECONDS
