"""Simulated nodes that can fail, with the three calls of EC2 that the repair controller makes.

The emulated account would take many minutes over thousands of instances. Tests use these too.
"""

import asyncio
import threading
import time
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from aiohttp import web

from agent.kubernetes import NODES, ClusterApi, cluster_api, unless
from agent.node.health.kernel import fault_in
from benchmarks.gang_plane import GangPlane
from benchmarks.loadtest.cluster import ADMIN, url_of
from benchmarks.loadtest.concurrency import client_tls, make_room_for
from benchmarks.loadtest.plans import POOL
from control_plane.daemons import Repair
from infra.protocol.health import Report
from sandbox.nodes.members import SimulatedMember
from sandbox.nodes.simulation import Simulation
from sandbox.waiting import wait_for

_STATUS = "<instanceId>{}</instanceId><instanceState><name>terminated</name></instanceState>"
BOOT_SECONDS = 2
"""For a reboot and for a launch, which take a real GPU node many minutes."""
HEARTBEATS_A_SECOND = 25
"""At every size, as 256 kubelets send. Those of 4,096 would alone take more than two cores."""
_TERMINATE = "TerminateInstanceInAutoScalingGroup"


class FaultyNodes(Simulation):
    """Its faults may be called from any thread."""

    def __init__(self, api: ClusterApi, count: int, **options: Any) -> None:
        super().__init__(api, count, pool=POOL, **options)
        self.rebooted, self.terminated, self.joined = list[str](), list[str](), 0
        self._launched, self.calls = count, Counter[str]()
        self._loop = asyncio.get_running_loop()

    def name_of(self, number: int) -> str:
        return f"i-{number:017x}"

    def of_job(self, job: str) -> list[SimulatedMember]:
        """By rank."""
        own = (each for each in list(self.members.values()) if each.name.rpartition("-")[0] == job)
        return sorted(own, key=lambda member: int(member.name.rpartition("-")[2]))

    def log(self, node: str, message: str) -> None:
        """As its kernel would, for the health daemon's own reader."""
        if fault := fault_in(message):
            boot = self._boot_of(node)
            report = Report(boot=boot, fault=fault, tested=boot, tested_at=time.time())
            self._soon(lambda: self.say(node, report))

    def exit(self, member: SimulatedMember, code: int) -> None:
        async def end() -> None:
            member.exit(code)
            self._followers[member.uid][0].changed.set()

        self._soon(end)

    def hang(self, node: str) -> None:
        """The whole host, while EC2 goes on calling it running."""

        async def go_dark() -> None:
            self._power_off(node)

        self._soon(go_dark)

    async def answer(self, request: web.BaseRequest) -> web.Response:
        call = await request.post()
        action, body = str(call["Action"]), ""
        self.calls[action] += 1
        if action == "RebootInstances":
            self._tasks.create_task(self._reboot(str(call["InstanceId.1"])))
        elif action == _TERMINATE:
            self._tasks.create_task(self._replace(str(call["InstanceId"])))
            body = f"<{_TERMINATE}Result/>"
        else:
            items = "".join(f"<item>{_STATUS.format(each)}</item>" for each in self.terminated)
            body = f"<instanceStatusSet>{items}</instanceStatusSet>"
        return web.Response(text=f"<{action}Response>{body}</{action}Response>")

    def _soon(self, work: Callable[[], Awaitable[None]]) -> None:
        async def run() -> None:
            await work()

        asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def _power_off(self, node: str) -> None:
        self.dark.add(node)
        for member in [each for each in self.members.values() if each.node == node]:
            self._forget(member.uid)

    async def _reboot(self, node: str) -> None:
        self.rebooted.append(node)
        self._power_off(node)
        await asyncio.sleep(BOOT_SECONDS)
        self._boots[node] = uuid.uuid4().hex
        self.dark.discard(node)
        self._tell(node)
        pods, _ = await self._api.read_all(
            "/api/v1/pods", {"fieldSelector": f"spec.nodeName={node}"}
        )
        for pod in pods:
            self._pod(pod, gone=False)

    async def _replace(self, node: str) -> None:
        self.terminated.append(node)
        self._power_off(node)
        await asyncio.sleep(BOOT_SECONDS)
        self._launched += 1
        successor = self.name_of(self._launched - 1)
        self._names[successor] = None
        self._tasks.create_task(self._live(successor, None))
        await asyncio.sleep(60)  # about when the issuer would find it not ready, and terminated
        with unless(404):
            await self._api.raw("DELETE", f"{NODES}/{node}")


@contextmanager
def faulty_nodes(
    plane: GangPlane, count: int, *flags: str, **options: Any
) -> Iterator[FaultyNodes]:
    """They run in a thread, with the repair controller beside them. That gets the `flags`."""
    made: list[tuple[FaultyNodes, int, asyncio.Task[None]]] = []

    async def simulate() -> None:
        tls = client_tls(plane.cluster.certificate(*ADMIN))
        # One process cannot make thousands of handshakes at once, which real nodes share out.
        most = 0 if options.get("own_signals") else 128
        async with cluster_api(url_of(plane.api), tls, "simulated-nodes", connections=most) as api:
            nodes = FaultyNodes(api, count, **options)
            ec2 = web.ServerRunner(web.Server(nodes.answer, access_log=None))
            await ec2.setup()
            await web.TCPSite(ec2, "127.0.0.1", 0).start()
            running = asyncio.create_task(
                nodes.run(lambda joined: setattr(nodes, "joined", joined))
            )
            made.append((nodes, ec2.addresses[0][1], running))
            with suppress(asyncio.CancelledError):
                await running
            await ec2.cleanup()

    make_room_for(count)
    thread = threading.Thread(target=lambda: asyncio.run(simulate()))
    thread.start()
    wait_for("the simulation", lambda: made, 60)
    [(nodes, port, running)] = made
    try:
        wait_for(f"{count} nodes", lambda: nodes.joined >= count, 600, interval=0.25)
        plane.await_untainted(count)
        plane.api.start_daemon(Repair.name, *flags, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
        yield nodes
    finally:
        if repair := plane.api.processes.pop(Repair.name, None):
            repair.kill()
            repair.wait()
        running.get_loop().call_soon_threadsafe(running.cancel)
        thread.join()
