"""Simulated nodes that each have a certificate and a connection of their own, as kubelets do.

So the node authorizer, NodeRestriction and the API server's queues all apply to them. They run in
a process of their own, which reads its settings and then each new count of nodes, a line each.
"""

import asyncio
import gc
import json
import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import timedelta

import aiohttp

from agent.kubernetes import ClusterApi
from benchmarks.loadtest.cluster import ADMIN, url_of
from benchmarks.loadtest.concurrency import beside, client_tls, make_room_for
from benchmarks.loadtest.plane import Plane
from benchmarks.loadtest.plans import POOL
from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair, issue
from infra.keys.names import KUBERNETES_CA
from sandbox.nodes.objects import node_name
from sandbox.nodes.simulation import Simulation
from sandbox.processes import python


@dataclass(frozen=True)
class Kubelets:
    _process: asyncio.subprocess.Process

    async def grow(self, count: int) -> None:
        """It returns when they have their keys, and begin to register."""
        await _send(self._process, count)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)


async def _send(process: asyncio.subprocess.Process, line: object) -> None:
    assert process.stdin
    assert process.stdout
    process.stdin.write(json.dumps(line).encode() + b"\n")
    await process.stdout.readline()


@asynccontextmanager
async def kubelets(plane: Plane, renew_seconds: int) -> AsyncIterator[Kubelets]:
    log, pipe = plane.cluster.directory / "kubelets.log", asyncio.subprocess.PIPE
    with log.open("w") as errors:
        process = await asyncio.create_subprocess_exec(
            *python(__name__), stdin=pipe, stdout=pipe, stderr=errors
        )

    async def supervise() -> None:
        await process.wait()
        raise KubespokeError(f"the simulated nodes ended:\n{log.read_text()[-1500:]}")

    try:
        async with beside(supervise()):
            ca = asdict(plane.cluster.keyring.ca(KUBERNETES_CA))
            await _send(process, [url_of(plane.api), ca, renew_seconds])
            yield Kubelets(process)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _simulate(server: str, ca: KeyPair, renew_seconds: int) -> None:
    async def connect(user: str, group: str) -> ClusterApi:
        pair = issue(ca, user, groups=[group], lifetime=timedelta(days=1), client=True)
        # Longer than between two heartbeats, and shorter than the server keeps it.
        connector = aiohttp.TCPConnector(ssl=client_tls(pair), keepalive_timeout=75)
        session = aiohttp.ClientSession(server, connector=connector)
        return ClusterApi(await sessions.enter_async_context(session))

    async with AsyncExitStack() as sessions:
        own: dict[str, ClusterApi] = {}
        nodes = Simulation(
            await connect(*ADMIN), 0, pool=POOL, renew_seconds=renew_seconds, own=own
        )
        async with beside(nodes.keep_alive({}, lambda _: None)):
            print(flush=True)
            while line := await asyncio.to_thread(sys.stdin.readline):
                make_room_for(count := int(line))
                for name in map(node_name, range(len(own), count)):
                    own[name] = await connect(f"system:node:{name}", "system:nodes")
                    await asyncio.sleep(0)  # for the others' heartbeats
                gc.freeze()  # or each collection would walk them all
                print(flush=True)
                nodes.grow(count)


if __name__ == "__main__":
    server, ca, renew_seconds = json.loads(input())
    asyncio.run(_simulate(server, KeyPair(**ca), renew_seconds))
