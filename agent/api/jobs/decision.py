"""What becomes of a job next. It depends only on what the API holds, so any host can take over."""

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from infra.protocol.capacity_blocks import shown_time
from infra.protocol.health import Fault
from infra.protocol.jobs import Job, Launcher, Member, State, Status
from infra.protocol.members import Progress

REGROUP_SECONDS = 120
"""How long a job that has not started may hold some nodes while it lacks others."""
START_SECONDS = 1800
"""From having all of its nodes to being up. Training images take many minutes to pull."""
ROLL_CALL_SECONDS = 300
"""Beyond the grace period. By then repair has had its say on a node that does not answer."""


@dataclass(frozen=True, kw_only=True)
class Scene:
    """What bears on all jobs."""

    now: float
    node_wait: float
    """How long a job keeps its other nodes while a lost one has no successor."""
    reclaims: Mapping[str, float] = field(default_factory=dict)
    """When AWS takes each of the nodes of a Capacity Block that is ending."""
    faults: Mapping[str, Fault] = field(default_factory=dict)
    """Of the nodes that repair wants vacated."""

    def first_reclaim(self, pods: Iterable[Member]) -> float | None:
        times = (self.reclaims.get(pod.node or "") for pod in pods)
        return min(filter(None, times), default=None)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Kueue's word on a job. One that is in no team's queue is always admitted."""

    admitted: bool = True
    eviction: str = ""
    """Why it must give its nodes back."""


UNQUEUED = Verdict()


def decide(job: Job, pods: Collection[Member], scene: Scene, verdict: Verdict = UNQUEUED) -> Status:
    if job.status.ended or not job.size:
        return job.status
    before, status = job.status, _next(job, current(job, pods), scene, verdict)
    if status == before:
        return before
    status = replace(status, serial=before.serial + 1)
    if status.state == before.state:
        return status
    started = before.started or (scene.now if status.state == State.RUNNING else 0)
    return replace(status, since=scene.now, ran=before.run_time(scene.now), started=started)


def placing_seconds(job: Job) -> int:
    """Enough to create and bind its pods at a slow 10 a second."""
    return 20 + job.size // 10


def current(job: Job, pods: Collection[Member]) -> list[Member]:
    """The pods of this round, by rank."""
    return sorted((pod for pod in pods if pod.round == job.status.round), key=lambda pod: pod.rank)


def fingerprint(members: list[Member]) -> str:
    return hashlib.sha256(" ".join(member.uid for member in members).encode()).hexdigest()[:16]


def progress(job: Job, member: Member) -> Progress:
    """In the job's latest attempt."""
    return member.progress if member.progress.attempt == job.status.attempt else _UNHEARD


_UNHEARD = Progress()


def _next(job: Job, members: list[Member], scene: Scene, verdict: Verdict) -> Status:
    if job.status.state == State.QUEUED:
        return _enter(job, State.WAITING) if verdict.admitted else job.status
    if job.status.state == State.RUNNING and _has_succeeded(job, members):
        return _enter(job, State.SUCCEEDED, reason="")
    if job.max_seconds and job.status.run_time(scene.now) > job.max_seconds:
        return _enter(job, State.FAILED, reason=f"it reached its --max-time of {job.max_seconds} s")
    # One that has nodes from before its team had a queue keeps them, and is counted from now on.
    if verdict.eviction or not (verdict.admitted or any(member.node for member in members)):
        return replace(_requeued(job, verdict.eviction or job.status.reason), state=State.QUEUED)
    if reclaim := scene.first_reclaim(members):
        reason = f"its Capacity Block ends, and AWS takes its nodes at {shown_time(reclaim)}"
        return _requeued(job, reason)
    staying = [member for member in members if member.uid not in job.status.lost]
    if broken := [each for each in staying if each.node in scene.faults or each.lost_with_node]:
        return _after_node_fault(job, members, broken, scene)
    if job.status.state == State.RUNNING:
        return _while_running(job, members)
    if job.status.state == State.RESTARTING:
        return _while_restarting(job, staying, scene)
    return _while_waiting(job, members, scene.now)


def _has_succeeded(job: Job, members: list[Member]) -> bool:
    if job.launcher == Launcher.TORCHRUN:
        return sum(progress(job, member).exit_code == 0 for member in members) == job.size
    if not members or members[0].rank:
        return False
    return (progress(job, members[0]) if job.launcher else members[0]).exit_code == 0


def _after_node_fault(
    job: Job, members: list[Member], broken: list[Member], scene: Scene
) -> Status:
    """It costs no retry, even if the other ranks crashed before the fault was known."""
    first = broken[0]
    fault = scene.faults.get(first.node or "")
    reason = f"{first.name} lost its node {first.node} ({fault or first.detail or 'it is gone'})"
    placed = job.status.state != State.WAITING or sum(bool(m.node) for m in members) == job.size
    if not (job.launcher and placed):
        return _requeued(job, reason)
    hurry = job.status.hurry or fault is None or fault.fatal
    return _restarting(job, broken, reason=reason, roll_call=False, hurry=hurry)


def _while_waiting(job: Job, members: list[Member], now: float) -> Status:
    members = [member for member in members if not member.leaving]
    if crashed := next((member for member in members if member.exit_code is not None), None):
        return _charged(job, _requeued(job, _death(crashed)))
    bound = [member.bound_at for member in members if member.bound_at is not None]
    if len(bound) == job.size:
        return _once_up(job, members, now)
    if bound and now - max(bound) > REGROUP_SECONDS:
        return _requeued(job, f"it got only {len(bound)} of {job.size} nodes, and gave them back")
    if job.status.placed and not bound and now - job.status.since > placing_seconds(job):
        return _requeued(job, job.status.reason)  # others have taken its place, so any will do
    return job.status


def _once_up(job: Job, members: list[Member], now: float) -> Status:
    if not (late := next((member for member in members if not member.address), None)):
        attempt = job.status.attempt + 1
        return _enter(job, State.RUNNING, attempt=attempt, members=fingerprint(members))
    if now - max(job.status.since, *(each.bound_at or 0 for each in members)) > START_SECONDS:
        reason = f"{late.name} did not start within {START_SECONDS // 60} minutes"
        # Another round would hold the nodes as long again, for the same image.
        failures = job.status.failures + 1
        return _enter(job, State.FAILED, failures=failures, reason=_with_detail(reason, late))
    return job.status


def _while_running(job: Job, members: list[Member]) -> Status:
    """A member that is merely not ready counts as alive: an API outage makes them all look so."""
    # The first pod last, since it also ends when another does.
    if dead := [member for member in reversed(members) if member.is_dead]:
        reason = _death(dead[0])
    elif fingerprint(members) != job.status.members:
        reason = "one of its pods was deleted"
    elif not (reason := _first_exit(job, members) or _hang(job, members)):
        return job.status
    if job.launcher:
        return _restarting(job, dead, reason=reason, roll_call=True)
    return _charged(job, _requeued(job, reason))


def _while_restarting(job: Job, members: list[Member], scene: Scene) -> Status:
    status, waited = job.status, scene.now - job.status.since
    if dead := [member for member in members if member.is_dead]:
        # Or a successor that cannot start would be made again for ever.
        if crashed := [each for each in dead if not each.leaving and not status.roll_call]:
            return _charged(job, _restarting(job, dead, reason=_death(crashed[0])))
        return _restarting(job, dead)
    if status.roll_call:
        took_part = (each for each in members if each.bound_at and each.bound_at < status.since)
        unheard = [member for member in took_part if not progress(job, member).stopped]
        if unheard and waited < job.grace + ROLL_CALL_SECONDS:
            return status
        # The others fail because the first has. A pod that went, or a hang, came before them all.
        reason = _first_exit(job, members) if _EXITED in status.reason and not status.lost else ""
        return _charged(
            job, _restarting(job, unheard, reason=reason or status.reason, roll_call=False)
        )
    if (bound := sum(member.node is not None for member in members)) == job.size:
        return _once_up(job, members, scene.now)
    if waited > scene.node_wait:
        late = f"no node came in {waited // 60:.0f} minutes, so it gave its other {bound} back"
        return _requeued(job, f"{status.reason}; {late}")
    return status


_EXITED = "exited with code"


def _first_exit(job: Job, members: list[Member]) -> str:
    failed = (member for member in members if progress(job, member).exit_code)
    first = min(failed, key=lambda member: member.progress.exited_at, default=None)
    return f"{first.name} {_EXITED} {first.progress.exit_code}" if first else ""


def _hang(job: Job, members: list[Member]) -> str:
    heard = (progress(job, member) for member in members)
    if job.hang_seconds and all(each.silent or each.exit_code == 0 for each in heard):
        return f"no rank has printed anything for {job.hang_seconds} s"
    return ""


def _enter(job: Job, state: State, **changes: Any) -> Status:
    cleared = replace(job.status, members="", lost=(), roll_call=False, hurry=False, placed=False)
    return replace(cleared, state=state, **changes)


def _restarting(job: Job, lost: Iterable[Member], **changes: Any) -> Status:
    uids = (*job.status.lost, *(member.uid for member in lost))
    status = replace(job.status, state=State.RESTARTING, members="", placed=False)
    return replace(status, lost=uids, **changes)


def _requeued(job: Job, reason: str) -> Status:
    return _enter(job, State.WAITING, round=job.status.round + 1, reason=reason)


def _charged(job: Job, status: Status) -> Status:
    """That status at the cost of a retry, or else the job's end."""
    if (failures := status.failures + 1) > job.retries:
        return _enter(job, State.FAILED, failures=failures, reason=status.reason)
    return replace(status, failures=failures)


def _death(member: Member) -> str:
    how = "was deleted or evicted" if member.leaving else f"{_EXITED} {member.exit_code}"
    return _with_detail(f"{member.name} {how}", member)


def _with_detail(reason: str, member: Member) -> str:
    return f"{reason} ({member.detail})" if member.detail else reason
