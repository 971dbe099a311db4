"""What becomes of a job next. It depends only on what the API holds, so any host can take over."""

import hashlib
from collections.abc import Collection
from dataclasses import replace

from infra.protocol.jobs import Job, Member, State, Status

REGROUP_SECONDS = 120
"""How long a job may hold some nodes while it lacks others."""
START_SECONDS = 1800
"""From having all of its nodes to being up. Training images take many minutes to pull."""


def decide(job: Job, pods: Collection[Member], now: float) -> Status:
    members = current(job, pods)
    if job.status.state == State.RUNNING:
        return _while_running(job, members)
    if job.status.state == State.WAITING and job.size:
        return _while_waiting(job, members, now)
    return job.status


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
    if members and (members[0].rank, members[0].exit_code) == (0, 0):
        return replace(job.status, state=State.SUCCEEDED, reason="", members="")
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
