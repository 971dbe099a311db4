"""From a node's fault until its job runs again, on simulated nodes and with the default timers."""

import gc
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.built import KUBERNETES, from_built
from benchmarks.faulty_nodes import HEARTBEATS_A_SECOND, FaultyNodes, faulty_nodes
from benchmarks.gang_plane import GangPlane
from benchmarks.loadtest.account import loopback_account
from benchmarks.loadtest.cluster import Cluster
from benchmarks.loadtest.plans import POOL, plan_for
from benchmarks.measuring import Figure
from benchmarks.node_health import health_daemon
from control_plane.daemons import Jobs
from infra.protocol.health import CONDITION
from infra.protocol.repair import STATE_LABEL, State
from kubespoke.operations.clients.kubernetes import path
from kubespoke.operations.jobs.lifecycle import find_job, submit
from sandbox.nodes.objects import node_name
from sandbox.waiting import wait_for
from spokes.jobs.plan import JobSpec, plan_job

JOB, SPARES = "llm", 4
REPEATS = 3

# Llama 3 stopped 419 times in 54 days on 2,048 nodes. Its paper gives the first four counts. The
# other 110 are taken to be hosts that die without a word, and other faults of GPUs.
LLAMA_3 = {"gpu": 148, "hbm": 72, "software": 54, "network": 35, "host": 32, "gsp": 78}
SECONDS_BETWEEN_FAULTS = 54 * 86400 / sum(LLAMA_3.values())
KERNEL_LINES = {
    "gpu": "NVRM: Xid (PCI:0000:53:00): 79, GPU has fallen off the bus.",
    "hbm": "NVRM: Xid (PCI:0000:53:00): 48, An uncorrectable double bit error was detected",
    "gsp": "NVRM: Xid (PCI:0000:53:00): 119, Timeout after 6s of waiting for RPC response",
    "network": "efa 0000:4f:00.0 rdmap79s0: Admin queue is closed",
}


@dataclass
class _Run:
    plane: GangPlane
    nodes: FaultyNodes
    size: int
    attempt: int = 0

    def start(self) -> float:
        began = time.monotonic()
        spec = JobSpec(
            name=JOB,
            image="i",
            command=["train"],
            nodes=self.size,
            gpus=8,
            launcher="torchrun",
            retries=1000,
        )
        submit(self.plane.objects, plan_job(self.plane.plan.info, spec), "alpha")
        return self._await_next_attempt() - began

    def fail(self, kind: str, rank: int) -> float:
        """Gives the seconds from the fault until the last member has started again."""
        wait_for("a spare", self._has_spare, 600, interval=0.5)
        members, began = self.nodes.of_job(JOB), time.monotonic()
        if kind == "software":
            self.nodes.exit(members[rank], 1)
        elif kind == "host":
            self.nodes.hang(members[rank].node)
        else:
            self.nodes.log(members[rank].node, KERNEL_LINES[kind])
        seconds = self._await_next_attempt() - began
        kept = {each.uid for each in members} & {each.uid for each in self.nodes.of_job(JOB)}
        assert len(kept) == self.size - (kind != "software")
        return seconds

    def _has_spare(self) -> bool:
        spares = f"{STATE_LABEL}={State.SPARE}"
        listed = self.plane.objects.call(
            "GET", path("nodes"), labelSelector=spares, resourceVersion="0"
        )
        return bool(listed["items"])

    def _await_next_attempt(self) -> float:
        self.attempt += 1

        def starts() -> list[float]:
            members = list(self.nodes.members.values())
            return [each.started[self.attempt] for each in members if self.attempt in each.started]

        wait_for(f"attempt {self.attempt}", lambda: len(starts()) == self.size, 1800, interval=0.2)
        return max(starts())


@contextmanager
def _plane(scratch: Path, size: int, *flags: str) -> Iterator[GangPlane]:
    pool = {
        "instance_type": "p5.48xlarge",
        "zone": "us-east-1a",
        "cidr": "10.66.0.0/15",
        "max": size + SPARES,
        "spares": SPARES,
    }
    newest = {"kubernetes": KUBERNETES, "binaries": "upstream", "gang_scheduling": True}
    # All sizes get the control plane's settings for the largest.
    plan = plan_for(7500, cidr="10.64.0.0/14", pools={POOL: pool}, **newest)
    plan = from_built(plan, KUBERNETES)
    (directory := scratch / str(size)).mkdir()
    with loopback_account() as account, ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(account, directory, plan)))
        (plane := GangPlane(cluster, plan, stack, *flags)).remove_addon_pods()
        yield plane


@contextmanager
def _running(scratch: Path, size: int, *flags: str, **options: Any) -> Iterator[_Run]:
    # Two cores cannot bind thousands of pods at the rate that real API hosts are given.
    with _plane(scratch, size, *flags) as plane, plane.scheduler(qps=100, burst=100):
        plane.api.start(Jobs.name)
        with faulty_nodes(plane, size + SPARES, **options) as nodes:
            yield _Run(plane, nodes, size)


def detection(scratch: Path) -> Iterator[Figure]:
    def unhealthy() -> bool:
        conditions = plane.objects.call("GET", path("nodes", name=node))["status"]["conditions"]
        return any((each["type"], each["status"]) == (CONDITION, "False") for each in conditions)

    seconds = []
    with _plane(scratch, 10) as plane:
        plane.nodes(10)
        for node in map(node_name, range(10)):
            with health_daemon(plane, node, scratch / node) as host:
                began = time.monotonic()
                host.log(KERNEL_LINES["gpu"])
                wait_for("the condition", unhealthy, 30, interval=0.01)
                seconds.append(time.monotonic() - began)
    name = "a fatal Xid is a Node condition, the slowest of 10"
    yield Figure(name=name, value=max(seconds), unit="s", target=2)


def restart(
    scratch: Path, sizes: Sequence[int] = (256, 1024, 4096), *, own_signals: bool = False
) -> Iterator[Figure]:
    restarts = {}
    for size in sizes:
        renewal = size / HEARTBEATS_A_SECOND
        grace = f"--node-monitor-grace-period={5 * renewal:.0f}s"
        with _running(scratch, size, grace, renew_seconds=renewal, own_signals=own_signals) as run:
            cold = run.start()
            gc.freeze()  # or a collection of all nodes' objects would stop them all at once
            yield Figure(name=f"a job of {size} nodes starts", value=cold, unit="s")
            times = []
            for number in range(REPEATS):
                time.sleep(10)  # for the work that the last step left
                times.append(run.fail("gpu", size // (number + 2)))
            restarts[size] = statistics.median(times)
            each = ", ".join(f"{seconds:.2f}" for seconds in times)
            name = f"it runs again after Xid 79, the median of {each}"
            target = cold / 5 if size == 1024 else 3 * restarts[256] if size == 4096 else None
            yield Figure(name=name, value=restarts[size], unit="s", target=target)


def replay(scratch: Path, size: int = 2048, faults: int = 100) -> Iterator[Figure]:
    chance, times = random.Random(3), defaultdict[str, list[float]](list)
    # In proportion, so that the seed picks only the order and the ranks.
    deck = [kind for kind, count in LLAMA_3.items() for _ in range(count)]
    kinds = [deck[(2 * number + 1) * len(deck) // (2 * faults)] for number in range(faults)]
    chance.shuffle(kinds)
    with _running(scratch, size) as run:
        run.start()
        for kind in kinds:
            times[kind].append(run.fail(kind, chance.randrange(size)))
        status = find_job(run.plane.objects, "default", JOB).status
    for kind, seconds in sorted(times.items()):
        name = f"{len(seconds)} faults of kind {kind}, at most {max(seconds):.1f} s, on average"
        yield Figure(name=name, value=statistics.mean(seconds), unit="s")
    wrongly = abs(status.failures - len(times["software"]))
    yield Figure(name="retries beyond the job's own crashes", value=wrongly, unit="", target=0)
    lost = statistics.mean(each for seconds in times.values() for each in seconds)
    name = f"time lost by the platform on {size} nodes, at Llama 3's rate of faults"
    yield Figure(name=name, value=100 * lost / SECONDS_BETWEEN_FAULTS, unit="%", target=0.5)
