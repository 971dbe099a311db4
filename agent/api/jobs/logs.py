"""Copies the end of an attempt's logs into a ConfigMap, since they would go with their pods."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from agent.api.jobs.actions import owned, path_of
from agent.api.jobs.decision import progress
from agent.kubernetes import ApiError, ClusterApi
from infra.protocol import job_logs
from infra.protocol.jobs import Job, Launcher, Member, State

LINES = 2000
BYTES = 200_000
"""Of the first pod. The others share twice as much."""
RANKS = 8
"""Of the lowest, and as many again of those that failed."""
FULL_ATTEMPTS = 20
"""Later ones get a tenth of the room, but for the job's last. All of it is in etcd."""
READ_SECONDS = 3
_READ_BYTES = 10_000_000

Logs = Mapping[int, job_logs.Part | None]
"""By rank. None if it could not be read."""


async def read_logs(api: ClusterApi, job: Job, members: list[Member], lost: set[str]) -> Logs:
    """Of the job's latest attempt."""
    failed = (each for each in members if each.uid in lost or progress(job, each).exit_code)
    first = sorted(failed, key=lambda each: (each.uid not in lost, each.progress.exited_at))
    # Under MPI, the first pod prints for all.
    chosen = (
        {*members[:RANKS], *first[:RANKS]} if job.launcher == Launcher.TORCHRUN else members[:1]
    )
    logs = await asyncio.gather(*(_read(api, job, member) for member in chosen))
    return {member.rank: log for member, log in zip(chosen, logs, strict=True)}


async def keep_logs(api: ClusterApi, job: Job, logs: Logs, *, last: bool = False) -> None:
    if job.status.state != State.RUNNING:  # this adds to a copy, and a successor has nothing to add
        logs = {rank: log for rank, log in logs.items() if log and log.lines}
    if not logs or not job.status.attempt:
        return
    attempt, now = job.status.attempt, f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f000Z}"
    room = BYTES if last or attempt <= FULL_ATTEMPTS else BYTES // 10
    data = {}
    for rank, log in logs.items():
        part = log or job_logs.Part([(now, job_logs.LOST)], from_start=True)
        share = min(room, 2 * room // len(logs)) if rank else room
        data[str(rank)] = job_logs.encode(part.lines, share, whole=part.from_start)
    about = owned(job, job_logs.kept_name(job.name, attempt))
    await api.write(path_of(job, "configmaps"), {"metadata": about, "binaryData": data})


async def _read(api: ClusterApi, job: Job, member: Member) -> job_logs.Part | None:
    # A container that has ended is the previous one, if the kubelet has restarted it yet. That
    # may also happen between two tries, and the new container has nothing to say.
    tries = ("false",) if member.exit_code is None else ("true", "false", "true")
    log = None
    with suppress(TimeoutError):
        async with asyncio.timeout(READ_SECONDS):
            for previous in tries:
                query = f"previous={previous}&timestamps=true&tailLines={LINES}"
                where = path_of(job, f"pods/{member.name}/log?{query}&limitBytes={_READ_BYTES}")
                with suppress(ApiError):
                    if log := await api.raw("GET", where):
                        break
    if log is None:
        return None
    parts = job_logs.by_attempt(log.decode(errors="replace"), job.status.attempt)
    part = parts.get(job.status.attempt, job_logs.Part())
    if not job.launcher:  # it marks no start
        part.from_start = len(part.lines) < LINES
    return part
