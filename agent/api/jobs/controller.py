"""Follows jobs and their pods, and acts on those that changed.

It runs on every API host with no election: of two hosts that decide the same, one's write fails.
"""

import asyncio
import itertools
import time
from collections import defaultdict

from agent.api.jobs import actions, occupancy
from agent.api.jobs.decision import Reclaims, current, decide, first_reclaim
from agent.daemon import record
from agent.kubernetes import NODES, ApiError, ClusterApi, record_error
from infra.errors import KubespokeError
from infra.protocol.capacity_blocks import RECLAIM_LABEL, grace_seconds
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.jobs import Job, Member, State, owner_of
from infra.protocol.objects import Object

TICK_SECONDS = 0.25
SWEEP_TICKS = 40
"""Every job is checked this often, for its deadlines and to retry what failed."""


class _Jobs:
    def __init__(self, changed: set[str]) -> None:
        self.by_uid: dict[str, Job] = {}
        self._changed = changed

    def reset(self, stateful_sets: list[Object]) -> None:
        self.by_uid.clear()
        for each in stateful_sets:
            self.change(each, gone=False)

    def change(self, stateful_set: Object, *, gone: bool) -> None:
        about = stateful_set["metadata"]
        self.by_uid.pop(about["uid"], None)
        if not gone and "deletionTimestamp" not in about:
            try:
                self.by_uid[about["uid"]] = Job.read(stateful_set)
                self._changed.add(about["uid"])
            except KubespokeError as error:
                record("unreadable", job=f"{about['namespace']}/{about['name']}", why=str(error))


class _Pods:
    def __init__(self, changed: set[str], occupants: occupancy.Occupants) -> None:
        self.by_owner: defaultdict[str, dict[str, Member]] = defaultdict(dict)
        self._changed, self._occupants = changed, occupants

    def reset(self, pods: list[Object]) -> None:
        self.by_owner.clear()
        self._occupants.reset([])
        for pod in pods:
            self.change(pod, gone=False)

    def change(self, pod: Object, *, gone: bool) -> None:
        self._occupants.change(pod, gone=gone)
        if owner := owner_of(pod):
            self._changed.add(owner)
            members = self.by_owner[owner]
            members.pop(pod["metadata"]["uid"], None)
            if not gone:
                members[pod["metadata"]["uid"]] = Member.read(pod)
            elif not members:
                del self.by_owner[owner]


class _Reclaims:
    def __init__(self, changed: set[str], jobs: _Jobs) -> None:
        self.by_node: dict[str | None, float] = {}
        self._changed, self._jobs = changed, jobs

    def reset(self, nodes: list[Object]) -> None:
        self.by_node.clear()
        for node in nodes:
            self.change(node, gone=False)

    def change(self, node: Object, *, gone: bool) -> None:
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        self.by_node.pop(name, None)
        if not gone and labels.get(RECLAIM_LABEL, "").isdecimal():
            self.by_node[name] = int(labels[RECLAIM_LABEL])
            self._changed.update(self._jobs.by_uid)


async def control(api: ClusterApi) -> None:
    changed, busy, keyed = set[str](), set[str](), set[str]()
    moved = asyncio.Event()
    ours, others = occupancy.Occupants(moved), occupancy.Occupants(moved)
    jobs, pods = _Jobs(changed), _Pods(changed, ours)
    reclaims = _Reclaims(changed, jobs)

    async def attend(job: Job) -> None:
        members = list(pods.by_owner.get(job.uid, {}).values())
        try:
            if job.status.state == State.WAITING and job.uid not in keyed:
                await actions.create_keys(api, job)
                keyed.add(job.uid)
            await _step(api, job, members, reclaims.by_node)
        except ApiError as error:
            if error.status not in (404, 409):  # a change that is yet to be seen
                record_error(error)
        finally:
            busy.discard(job.uid)

    async with asyncio.TaskGroup() as tasks:
        for path, mirror in (("/apis/apps/v1/statefulsets", jobs), ("/api/v1/pods", pods)):
            tasks.create_task(api.follow(path, {"labelSelector": JOB_LABEL}, mirror, record_error))
        tasks.create_task(api.follow("/api/v1/pods", occupancy.OTHER_PODS, others, record_error))
        ending = {"labelSelector": RECLAIM_LABEL}
        tasks.create_task(api.follow(NODES, ending, reclaims, record_error))
        tasks.create_task(occupancy.publish(api, moved, ours, others))
        for tick in itertools.count():
            if tick % SWEEP_TICKS == 0:
                changed.update(jobs.by_uid)
                keyed.clear()  # the keys that were there may have been a deleted namesake's
            for uid in changed - busy:
                changed.discard(uid)
                if uid in jobs.by_uid:
                    busy.add(uid)
                    tasks.create_task(attend(jobs.by_uid[uid]))
            await asyncio.sleep(TICK_SECONDS)


async def _step(api: ClusterApi, job: Job, pods: list[Member], reclaims: Reclaims) -> None:
    if decide(job, pods, time.time(), reclaims) != job.status:
        # A watch that lags must not cost a job its run, so a change is decided on a fresh list.
        await _advance(api, job, await actions.read_pods(api, job), reclaims)
    elif job.status.ended:
        if job.size:  # someone applied its manifest again
            await actions.record_status(api, job, job.status)
    elif job.status.state == State.RUNNING:
        members = current(job, pods)
        if not members[0].has_hosts and all(member.address for member in members):
            await actions.publish_hosts(api, job, members)
    else:
        old = [pod for pod in pods if pod.round < job.status.round and not pod.leaving]
        reclaim = first_reclaim([pod for pod in pods if pod.round < job.status.round], reclaims)
        grace = grace_seconds(reclaim, time.time()) if reclaim else None
        await actions.delete_pods(api, job, old, grace)


async def _advance(api: ClusterApi, job: Job, pods: list[Member], reclaims: Reclaims) -> None:
    if (status := decide(job, pods, time.time(), reclaims)) == job.status:
        return
    attempt_over = status.ended or status.failures > job.status.failures
    log = await actions.read_log(api, job) if attempt_over else b""
    await actions.record_status(api, job, status)
    record("job", job=f"{job.namespace}/{job.name}", state=status.state, reason=status.reason)
    if log:
        await actions.keep_log(api, job, log)
