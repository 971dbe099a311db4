"""7,500 simulated nodes: the controllers at rest, the commands, and one job on all of them."""

import asyncio
import copy
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from agent.kubernetes import NODES, WATCH_SECONDS, ApiError, Copies, named
from agent.node.api import connect_by
from benchmarks.faulty_nodes import HEARTBEATS_A_SECOND, FaultyNodes
from benchmarks.gang_plane import GangPlane
from benchmarks.large_account import LargeAccount, serving
from benchmarks.loadtest.cluster import ADMIN, url_of
from benchmarks.loadtest.meters import Metrics
from benchmarks.loadtest.nodes import RENEW_SECONDS
from benchmarks.loadtest.plans import POOL
from benchmarks.loadtest.report import FULL_SIZE
from benchmarks.measuring import Figure, profile
from benchmarks.node_health import node_kubeconfig
from benchmarks.team_plane import await_start, submit_job, team_fleet, team_plane
from control_plane.daemons import Autoscaler, Issuer, Pools
from infra.errors import KubespokeError
from infra.fleet.file import FLEET_VARIABLE
from infra.protocol.node import HEALTH_UNIT
from infra.release.downloads import unpack
from kubespoke.operations.clients.kubernetes import path
from kubespoke.operations.jobs.lifecycle import delete
from sandbox.toolchain.binaries import KUBECTL
from sandbox.waiting import wait_for

TEAM = "vision"
REPEATS = 3
REST_SECONDS = WATCH_SECONDS + 10
"""Long enough for every watch to end, and be opened again."""


def full_size(scratch: Path, size: int = FULL_SIZE) -> Iterator[Figure]:
    fleet = team_fleet(size, {TEAM: size})
    # `scale` refuses a pool that follows its work, so only the controllers are told that it does.
    (fleet_file := scratch / "fleet.yaml").write_text(json.dumps(fleet))
    (fleet := copy.deepcopy(fleet))["clusters"]["alpha"]["pools"][POOL]["autoscale"] = {}
    with team_plane(scratch, fleet, size / HEARTBEATS_A_SECOND) as (plane, hardware):
        account = LargeAccount(
            group=plane.plan.names.pool_group(POOL),
            instances=list(map(hardware.name_of, range(size))),
            nlb=url_of(plane.api).removeprefix("https://"),
        )
        for_commands = replace(account, calls=Counter())
        with serving(account) as aws, serving(for_commands) as own:
            for daemon in (Issuer, Pools, Autoscaler):
                plane.api.start_daemon(daemon.name, **aws)
            with plane.scheduler():
                yield from asyncio.run(_at_rest(plane, hardware, account))
            gc.freeze()

            own |= {FLEET_VARIABLE: str(fleet_file), "KUBECONFIG": str(plane.admin)}
            commands = _Commands(plane, for_commands, os.environ | own)
            yield from _why_it_waits(plane, commands, min(size, 4096))
            with plane.scheduler():
                with profile() as cpu:
                    began = time.monotonic()
                    submit_job(plane, TEAM, "llm", size)
                    last = max(each.started[1] for each in await_start(hardware, size))
                yield Figure(name=f"a job of {size:,} nodes starts", value=last - began, unit="s")
                yield from (Figure(name=f"CPU of {k}", value=v, unit="s") for k, v in cpu.items())
                time.sleep(20)  # for the work that it left
                yield from commands.compare(
                    {
                        "status alpha": f"{size}",
                        "node list alpha": hardware.name_of(size - 1),
                        "queue alpha": f"{size}",
                        f"scale alpha {POOL} {size}": f"{size} of {size} nodes ready",
                    }
                )


async def _at_rest(plane: GangPlane, hardware: FaultyNodes, account: LargeAccount) -> list[Figure]:
    """Each node also follows its own Node, as its health daemon does."""

    def requests() -> float:
        """All but the renewals of Kubernetes' own leases, so its other calls count as ours."""
        metrics = Metrics(plane.objects.raw("GET", "/metrics").decode())
        renewals = metrics.total("apiserver_request_total", resource="leases", verb="PUT")
        return metrics.total("apiserver_request_total") - renewals

    def fail(error: ApiError) -> None:
        raise error

    names, cluster = account.instances, plane.cluster
    cache = cluster.boot_cache(plane.api, len(names))
    kubeconfig = node_kubeconfig(plane.api, cluster, cluster.directory, *ADMIN, cache=cache)
    async with connect_by(kubeconfig, HEALTH_UNIT) as api, asyncio.TaskGroup() as tasks:
        following = []
        for name in names:
            own = Copies(lambda _: True, lambda _: None)
            following.append(tasks.create_task(api.follow(NODES, named(name), own, fail)))
            while not own.listed:
                await asyncio.sleep(0.001)
        await asyncio.sleep(10)
        before, calls = await asyncio.to_thread(requests), account.calls + hardware.calls
        with profile() as cpu:
            await asyncio.sleep(REST_SECONDS)
        rate = (await asyncio.to_thread(requests) - before) / REST_SECONDS
        calls = account.calls + hardware.calls - calls
        for task in following:
            task.cancel()
    cache.stop()
    kubelets = len(names) / RENEW_SECONDS
    name = f"at rest, requests ({rate:.1f} a second) against the {kubelets:.0f} of kubelets' leases"
    own_cpu = sum(seconds for process, seconds in cpu.items() if process.startswith("agent.api"))
    return [
        Figure(name=name, value=100 * rate / kubelets, unit="%", target=2),
        Figure(
            name="the controllers use of one core", value=100 * own_cpu / REST_SECONDS, unit="%"
        ),
        *(
            Figure(name=f"they call {action}", value=60 * count / REST_SECONDS, unit="a minute")
            for action, count in calls.most_common()
        ),
    ]


def _why_it_waits(plane: GangPlane, commands: "_Commands", size: int) -> Iterator[Figure]:
    """With no scheduler, so that it has every pod and every node to go through."""

    def has_pod(rank: int) -> bool:
        return bool(plane.objects.if_there("GET", path("pods", TEAM, f"waiting-{rank}")))

    def has_pods() -> bool:
        return bool(plane.objects.call("GET", path("pods", TEAM), limit="1")["items"])

    submit_job(plane, TEAM, "waiting", size)
    wait_for("the job's pods", lambda: has_pod(size - 1), 900, interval=1)
    time.sleep(20)
    yield from commands.compare({f"job why alpha waiting -n {TEAM}": "should start soon"})
    delete(plane.objects, TEAM, "waiting")
    wait_for("the job's pods to go", lambda: not has_pods(), 900, interval=1)


@dataclass(frozen=True)
class _Commands:
    plane: GangPlane
    account: LargeAccount
    environment: Mapping[str, str]

    def compare(self, commands: Mapping[str, str]) -> Iterator[Figure]:
        """Each with something that it must print."""
        kubectl = [f"{unpack(KUBECTL)}/bin/kubectl", "--context=alpha", "get", "nodes", "-ojson"]
        program = str(Path(sys.executable).with_name("kubespoke"))
        yardstick = self._median(kubectl, self.account.instances[-1])
        yield Figure(name="kubectl get nodes -o json", value=yardstick, unit="s")
        for command, expected in commands.items():
            api, aws = self._api_calls(), self.account.calls.total()
            seconds = self._median([program, *command.split()], expected)
            api, aws = self._api_calls() - api, self.account.calls.total() - aws
            calls = f"{api / REPEATS:.0f} API and {aws / REPEATS:.0f} AWS calls"
            name = f"`{command}` ({seconds:.1f} s, {calls}) against it"
            yield Figure(name=name, value=seconds / yardstick, unit="times", target=3)

    def _median(self, argv: list[str], expected: str) -> float:
        times = []
        for _ in range(REPEATS):
            began = time.monotonic()
            ran = subprocess.run(
                argv, env=self.environment, capture_output=True, text=True, check=False
            )
            times.append(time.monotonic() - began)
            if expected not in ran.stdout:
                raise KubespokeError(f"{argv} went wrong:\n{ran.stdout[-2000:]}{ran.stderr}")
        return statistics.median(times)

    def _api_calls(self) -> int:
        """By the audit log. Of all clients, only the commands have the official one's name."""
        host = self.plane.api.host
        log = host.path(host.spec.units["kube-apiserver"].flags["audit-log-path"])
        return sum(
            each.read_bytes().count(b"OpenAPI-Generator") for each in log.parent.glob("audit*")
        )
