"""Four teams' mixed work through real Kueue, on simulated nodes."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.faulty_nodes import FaultyNodes
from benchmarks.gang_plane import GangPlane
from benchmarks.measuring import Figure
from benchmarks.team_plane import submit_job, team_fleet, team_plane
from sandbox.nodes.members import SimulatedMember

NODES, JOBS, SEED = 256, 500, 19
TEAMS = {"vision": 4, "speech": 3, "language": 2, "robots": 1}
"""Their shares of the jobs. Their quotas are equal."""
SIZES = {1: 50, 2: 20, 4: 14, 8: 9, 16: 5, 32: 1.5, 80: 0.5}
"""Their shares, by nodes. The largest needs a loan."""
RUN_SECONDS, ARRIVAL_SECONDS = (40, 100), 400
"""With runs of only some seconds, it would measure how long a job takes to start."""
START_SECONDS = 5
"""A job that runs so soon after its arrival has found room, and has not waited."""
SAME_AGE_SECONDS = 2
"""Kueue knows a job's age to the second, and takes those of one age in any order."""
PREEMPTION_SECONDS = 10
"""Simulated pods end at once, so this is all that the controllers may take."""


@dataclass(kw_only=True)
class _Job:
    name: str
    team: str
    nodes: int
    arrives: float
    left: float
    """Seconds of work. It saves a checkpoint when it is preempted."""
    submitted: bool = False
    waited: float = 0
    partly: float = 0
    """For how long, without a break, some of its ranks have run and others not."""
    attempts: int = 0


def _jobs() -> list[_Job]:
    chance = random.Random(SEED)
    times = sorted(chance.uniform(0, ARRIVAL_SECONDS) for _ in range(JOBS))
    return [
        _Job(
            name=f"j{number}",
            team=chance.choices(list(TEAMS), list(TEAMS.values()))[0],
            nodes=chance.choices(list(SIZES), list(SIZES.values()))[0],
            arrives=arrives,
            left=chance.uniform(*RUN_SECONDS),
        )
        for number, arrives in enumerate(times)
    ]


class _Sample(NamedTuple):
    seconds: float
    used: int
    longest_wait: float


class _Replay:
    """It goes by what runs on the nodes, and asks neither Kueue nor a controller."""

    def __init__(self, plane: GangPlane, hardware: FaultyNodes) -> None:
        self._plane, self._hardware, self.jobs = plane, hardware, _jobs()
        self.most_partly = self.longest_for_quota = self.seconds = 0.0
        self.samples: list[_Sample] = []
        self._for_quota = dict.fromkeys(TEAMS, ("", 0.0))

    def run(self, limit: float) -> None:
        def arrive(job: _Job) -> None:
            time.sleep(max(0, began + job.arrives - time.monotonic()))
            submit_job(self._plane, job.team, job.name, job.nodes)
            job.arrives, job.submitted = time.monotonic() - began, True

        began = time.monotonic()
        # A submission may take a second, which would count for the state of the next sample.
        arrivals = ThreadPoolExecutor(1)
        calls = [arrivals.submit(arrive, job) for job in self.jobs]
        try:
            while any(job.left > 0 for job in self.jobs) and self.seconds < limit:
                time.sleep(0.1)
                step = (now := time.monotonic() - began) - self.seconds
                self.seconds = now
                self._account(step)
                while calls and calls[0].done():
                    calls.pop(0).result()
        finally:
            arrivals.shutdown(cancel_futures=True)

    def unused(self, *, waits_over: float) -> float:
        """The percentage of the pool that runs nothing while a job has waited for so long."""
        counted = [each for each in self.samples if each.longest_wait > waits_over]
        used = fmean([each.used for each in counted], [each.seconds for each in counted])
        return 100 - 100 * used / NODES

    def _account(self, step: float) -> None:
        ranks = defaultdict[str, list[SimulatedMember]](list)
        for member in list(self._hardware.members.values()):
            ranks[member.name.rpartition("-")[0]] += [member] if member.started else []
        used, waiting = Counter[str](), list[_Job]()
        for job in (each for each in self.jobs if each.submitted and each.left > 0):
            running = ranks[job.name]
            job.partly = job.partly + step if 0 < len(running) < job.nodes else 0
            self.most_partly = max(self.most_partly, job.partly)
            if len(running) < job.nodes:
                job.waited += step
                waiting.append(job)
                continue
            used[job.team] += job.nodes
            job.left -= step
            if job.left <= 0:
                job.attempts = max(running[0].started)
                self._hardware.exit(next(m for m in running if m.name.endswith("-0")), 0)
        longest = max((job.waited for job in waiting), default=0)
        self.samples.append(_Sample(step, used.total(), longest))
        for team, (name, seconds) in self._for_quota.items():
            line = [job for job in waiting if job.team == team]
            front = [job for job in line if job.arrives < line[0].arrives + SAME_AGE_SECONDS]
            if front and used[team] + max(job.nodes for job in front) <= NODES // len(TEAMS):
                first = front[0]
                seconds = step + (seconds if name == first.name else 0)
                self._for_quota[team] = first.name, seconds
                self.longest_for_quota = max(self.longest_for_quota, seconds)
            else:
                self._for_quota[team] = "", 0


def teams(scratch: Path, *, quotas: bool = True) -> Iterator[Figure]:
    def target(value: float) -> float | None:
        return value if quotas else None

    shares = dict.fromkeys(TEAMS, NODES // len(TEAMS) if quotas else None)
    fleet = team_fleet(NODES, shares, timers="fast")
    with team_plane(scratch, fleet, renew_seconds=20) as (plane, hardware), plane.scheduler():
        (replay := _Replay(plane, hardware)).run((6 if quotas else 2) * ARRIVAL_SECONDS)
    jobs = replay.jobs
    name = f"of {JOBS} jobs, those that never finished in {replay.seconds:.0f} s"
    yield Figure(name=name, value=sum(job.left > 0 for job in jobs), unit="", target=target(0))
    name = "the pool runs nothing, as a share of its time while work waits"
    unused = replay.unused(waits_over=START_SECONDS)
    yield Figure(name=name, value=unused, unit="%", target=target(10))
    name = "the same, while any job waits or only starts"
    yield Figure(name=name, value=replay.unused(waits_over=0), unit="%")
    name = "the longest that some of a job's ranks ran without the rest, as they start or end"
    yield Figure(name=name, value=replay.most_partly, unit="s", target=target(5))
    name = "the longest that a team's first in line waited within its quota"
    limit = target(PREEMPTION_SECONDS)
    yield Figure(name=name, value=replay.longest_for_quota, unit="s", target=limit)
    for size in (min(SIZES), *list(SIZES)[-2:]):
        waits = [job.waited for job in jobs if job.nodes == size]
        name = f"the longest wait of {len(waits)} jobs of {size} nodes"
        yield Figure(name=name, value=max(waits), unit="s")
    yield Figure(name="preemptions", value=sum(max(0, j.attempts - 1) for j in jobs), unit="")
