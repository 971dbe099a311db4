"""Removes the Node of an instance that is gone. It takes two witnesses: the API server must call
the Node not ready, and EC2 must say that the instance has ended."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from agent.api.cordons import lift_lapsed
from agent.api.issuer.ec2 import IDS_PER_CALL, Ec2, Instance
from agent.serving import record
from infra.errors import KubespokeError
from infra.keys.joining import INSTANCE_ID

# EC2 forgets an instance about an hour after its end, but may also be late to list a new one.
UNLISTED_SECONDS = 600
_ENDED = ("shutting-down", "terminated")
# From the watch cache, and a line for each Node: 7,500 whole objects are tens of megabytes.
_LINES = "/api/v1/nodes?resourceVersion=0&includeObject=None"
_TABLE = {"Accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}


def gone(
    suspects: list[str], listed: Mapping[str, Instance], unlisted: Mapping[str, float], now: float
) -> tuple[list[str], dict[str, float]]:
    """The Nodes to remove, and since when EC2 has not listed each suspect that it leaves out."""
    since = {name: unlisted.get(name, now) for name in suspects if name not in listed}
    ended = [name for name in suspects if name in listed and listed[name].state in _ENDED]
    return ended + [name for name in since if now - since[name] >= UNLISTED_SECONDS], since


@dataclass(kw_only=True)
class Reaper:
    ec2: Ec2
    api: str
    trust: str
    certificate: str
    key: str
    instance_id_file: Path
    interval: float
    _unlisted: dict[str, float] = field(default_factory=dict)

    async def sweeps(self, _: object) -> AsyncIterator[None]:
        """Lasts as long as the application."""
        task = asyncio.create_task(self._run())
        yield
        task.cancel()

    async def _run(self) -> None:
        said = None
        while True:
            try:
                await self.sweep()
                said = None
            except Exception as error:  # whatever it was, the next sweep must still come
                self._unlisted = {}
                if type(error) is not said:
                    record("sweep-failed", message=str(error) or repr(error))
                said = type(error)
            await asyncio.sleep(self.interval)

    async def sweep(self) -> None:
        tls = ssl.create_default_context(cafile=self.trust)
        tls.load_cert_chain(self.certificate, self.key)
        async with aiohttp.ClientSession(
            self.api,
            connector=aiohttp.TCPConnector(ssl=tls),
            timeout=aiohttp.ClientTimeout(total=30),
        ) as api:
            for name in await lift_lapsed(api):
                record("uncordoned", node=name)
            suspects = await _not_ready(api)
            listed = await asyncio.to_thread(self._look_up, suspects)
            ended, self._unlisted = gone(suspects, listed, self._unlisted, time.monotonic())
            for name in ended:
                async with api.delete(f"/api/v1/nodes/{name}") as response:
                    if response.status != 404:  # another API host was quicker
                        response.raise_for_status()
                        state = listed[name].state if name in listed else "unlisted"
                        record("removed-node", node=name, state=state)

    def _look_up(self, suspects: list[str]) -> dict[str, Instance]:
        """Each call also asks for this host. An answer without it leaves out the living."""
        listed: dict[str, Instance] = {}
        for start in range(0, len(suspects), IDS_PER_CALL - 1):
            me = self.instance_id_file.read_text(encoding="utf-8").strip()
            answer = self.ec2.by_id({me, *suspects[start : start + IDS_PER_CALL - 1]})
            if me not in answer:
                raise KubespokeError(f"EC2's answer leaves out this very host, {me}")
            listed |= answer
        return listed


async def _not_ready(api: aiohttp.ClientSession) -> list[str]:
    async with api.get(_LINES, headers=_TABLE, raise_for_status=True) as response:
        table = await response.json()
    status = [column["name"] for column in table["columnDefinitions"]].index("Status")
    return [
        row["cells"][0]
        for row in table["rows"] or ()
        if INSTANCE_ID.fullmatch(row["cells"][0]) and "Ready" not in row["cells"][status].split(",")
    ]
