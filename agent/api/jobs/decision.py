"""What becomes of a job next. It depends only on what the API holds, so any host can take over."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace

from infra.protocol.capacity_blocks import shown_time
from infra.protocol.jobs import Job, Member, State, Status

REGROUP_SECONDS = 120
"""How long a job may hold some nodes while it lacks others."""
START_SECONDS = 1800
"""From having all of its nodes to being up. Training images take many minutes to pull."""

Reclaims = Mapping[str | None, float]
"""When AWS takes each of the nodes that it is about to."""


def decide(job: Job, pods: Collection[Member], now: float, reclaims: Reclaims) -> Status:
    members = current(job, pods)
    if job.status.state == State.RUNNING and members and members[0].has_succeeded:
        return replace(job.status, state=State.SUCCEEDED, reason="", members="")
    if not job.status.ended and (reclaim := first_reclaim(members, reclaims)):
        reason = f"its Capacity Block ends, and AWS takes its nodes at {shown_time(reclaim)}"
        return Status(round=job.status.round + 1, failures=job.status.failures, reason=reason)
    if job.status.state == State.RUNNING:
        return _while_running(job, members)
    if job.status.state == State.WAITING and job.size:
        return _while_waiting(job, members, now)
    return job.status


def first_reclaim(pods: Collection[Member], reclaims: Reclaims) -> float | None:
    return min((reclaims[pod.node] for pod in pods if pod.node in reclaims), default=None)


def current(job: Job, pods: Collection[Member]) -> list[Member]:
    """The pods of this round, by rank."""
    return sorted((pod for pod in pods if pod.round == job.status.round), key=lambda pod: pod.rank)


def fingerprint(members: list[Member]) -> str:
    return hashlib.sha256(" ".join(member.uid for member in members).encode()).hexdigest()[:16]


def _while_waiting(job: Job, members: list[Member], now: float) -> Status:
    members = [member for member in members if not member.leaving]
    if crashed := next((member for member in members if member.exit_code is not None), None):
        return _failed(job, _exit(crashed))
    bound = [member.bound_at for member in members if member.bound_at is not None]
    if len(bound) != job.size:
        if bound and now - max(bound) > REGROUP_SECONDS:
            reason = f"it got only {len(bound)} of {job.size} nodes, and gave them back"
            return replace(job.status, round=job.status.round + 1, reason=reason)
    elif not (late := next((member for member in members if not member.address), None)):
        return replace(job.status, state=State.RUNNING, members=fingerprint(members))
    elif now - max(bound) > START_SECONDS:
        reason = f"{late.name} did not start within {START_SECONDS // 60} minutes"
        # Another round would hold the nodes as long again, for the same image.
        return replace(_failed(job, _with_detail(reason, late)), state=State.FAILED)
    return job.status


def _while_running(job: Job, members: list[Member]) -> Status:
    """A member that is merely not ready counts as alive: an API outage makes them all look so."""
    # The first pod last, since it also ends when another does.
    for member in reversed(members):
        if member.leaving:
            return _failed(job, _with_detail(f"{member.name} was deleted or evicted", member))
        if member.exit_code is not None:
            return _failed(job, _exit(member))
    if fingerprint(members) != job.status.members:
        return _failed(job, "one of its pods was deleted, or lost with its node")
    return job.status


def _failed(job: Job, reason: str) -> Status:
    failures = job.status.failures + 1
    return Status(
        state=State.FAILED if failures > job.retries else State.WAITING,
        round=job.status.round + 1,
        failures=failures,
        reason=reason,
    )


def _exit(member: Member) -> str:
    return _with_detail(f"{member.name} exited with code {member.exit_code}", member)


def _with_detail(reason: str, member: Member) -> str:
    return f"{reason} ({member.detail})" if member.detail else reason
