"""Cleans up Nodes: removes those whose instance is gone, and lifts cordons that have lapsed.

A removal takes two witnesses: the API server must call the Node not ready, and EC2 must say that
the instance has ended.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from agent.api.issuer.ec2 import IDS_PER_CALL, Ec2, Instance
from agent.daemon import record
from agent.kubernetes import NODES, ApiError, ClusterApi, cluster_api, unless
from infra.client_tls import from_files
from infra.errors import KubespokeError
from infra.keys.joining import INSTANCE_ID
from infra.protocol.pools import CORDON_LABEL, LIFTED

# EC2 forgets an instance about an hour after its end, but may also be late to list a new one.
UNLISTED_SECONDS = 600
# Not while it shuts down: without its Node, Kubernetes would replace pods that may still run.
_ENDED = "terminated"
# From the watch cache, and a line for each Node: 7,500 whole objects are tens of megabytes.
_LINES = {"resourceVersion": "0", "includeObject": "None"}
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"


def gone(
    suspects: list[str], listed: Mapping[str, Instance], unlisted: Mapping[str, float], now: float
) -> tuple[list[str], dict[str, float]]:
    """The Nodes to remove, and since when EC2 has not listed each suspect that it leaves out."""
    since = {name: unlisted.get(name, now) for name in suspects if name not in listed}
    ended = [name for name in suspects if name in listed and listed[name].state == _ENDED]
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
        logged = None
        while True:
            try:
                await self.sweep()
                logged = None
            except Exception as error:  # even a 403: the add-ons stack grants its role later
                self._unlisted = {}
                kind = error.status if isinstance(error, ApiError) else type(error)
                if kind != logged:
                    record("sweep-failed", message=str(error) or repr(error))
                logged = kind
            await asyncio.sleep(self.interval)

    async def sweep(self) -> None:
        tls = from_files(self.trust, self.certificate, self.key)
        async with cluster_api(self.api, tls, "kubespoke-reaper") as api:
            for name in await lift_lapsed(api):
                record("uncordoned", node=name)
            suspects = await _not_ready(api)
            listed = await asyncio.to_thread(self._look_up, suspects)
            ended, self._unlisted = gone(suspects, listed, self._unlisted, time.monotonic())
            for name in ended:
                with unless(404):  # another API host was quicker
                    await api.raw("DELETE", f"{NODES}/{name}")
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


async def _not_ready(api: ClusterApi) -> list[str]:
    table = await api.get(NODES, _LINES, accept=_TABLE)
    status = [column["name"] for column in table["columnDefinitions"]].index("Status")
    return [
        row["cells"][0]
        for row in table["rows"] or ()
        if INSTANCE_ID.fullmatch(row["cells"][0]) and "Ready" not in row["cells"][status].split(",")
    ]


async def lift_lapsed(api: ClusterApi) -> list[str]:
    """The cordons of `kubespoke scale` lapse, so that a killed command leaves no node unused."""
    # The API compares numbers in labels, so the usual answer is an empty list from its cache.
    lapsed = {"labelSelector": f"{CORDON_LABEL}<{int(time.time())}", "resourceVersion": "0"}
    lifted = []
    for node in (await api.get(NODES, lapsed))["items"]:
        name = node["metadata"]["name"]
        # With the version, it fails if the cordon has been renewed since.
        version = {"resourceVersion": node["metadata"]["resourceVersion"]}
        with unless(404, 409):
            patch = LIFTED | {"metadata": LIFTED["metadata"] | version}
            await api.raw("PATCH", f"{NODES}/{name}", patch)
            lifted.append(name)
    return lifted
