"""Follows jobs, their pods and the nodes that they must leave, and acts on those that changed.

It runs on every API host with no election: of two hosts that decide the same, one's write fails.
"""

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from agent.api.cluster_info import PublishedInfo
from agent.api.jobs import actions, occupancy, signals
from agent.api.jobs.decision import UNQUEUED, Scene, current, decide, fingerprint, progress
from agent.api.jobs.logs import keep_logs, read_logs
from agent.api.jobs.placement import find_place
from agent.api.jobs.resource_quotas import ResourceQuotas
from agent.api.jobs.workloads import JobWorkload, verdict_of
from agent.daemon import record
from agent.kubernetes import NODES, ApiError, ClusterApi, Copies, record_error
from infra.errors import KubespokeError
from infra.protocol.capacity_blocks import RECLAIM_LABEL, grace_seconds
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.health import Fault
from infra.protocol.jobs import Job, Launcher, Member, State, Status, owner_of
from infra.protocol.members import Signal
from infra.protocol.objects import Object
from infra.protocol.queues import WORKLOADS, Workload, owner_or_itself
from infra.protocol.repair import STATE_LABEL, VACATED, record_of

TICK_SECONDS = 0.05
SWEEP_TICKS = 200
"""Every job is checked this often, for its deadlines and to retry what failed."""
MEMBERS_A_SECOND = 100_000
"""A decision reads all of a job's members, so while all of those change it rests between two."""
KEYS_SECONDS = 15
"""A job's pods that take longer to start may lack their keys."""

STATEFUL_SETS = "/apis/apps/v1/statefulsets"
JOBS = {"labelSelector": JOB_LABEL}


def read_job(stateful_set: Object) -> Job | None:
    about = stateful_set["metadata"]
    try:
        return None if "deletionTimestamp" in about else Job.read(stateful_set)
    except KubespokeError as error:
        record("unreadable", job=f"{about['namespace']}/{about['name']}", why=str(error))
        return None


class _ByOwner(Copies[Workload]):
    def key_of(self, found: Object) -> str:
        return str(owner_or_itself(found)["uid"])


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


@dataclass
class _Done:
    """What this host need not do again for a job."""

    keys: set[int] = field(default_factory=set)
    signal: Signal | None = None


class Controller:
    def __init__(self, api: ClusterApi, node_wait: float) -> None:
        self._api, self._node_wait = api, node_wait
        self._changed, self._busy = set[str](), set[str]()
        self._done = defaultdict[str, _Done](_Done)
        self._moved = asyncio.Event()
        self._ours, self._others = (occupancy.Occupants(self._moved) for _ in range(2))
        self._jobs = Copies(read_job, self._changed.add, key="uid")
        self._pods = _Pods(self._changed, self._ours)
        self._reclaims = Copies(_reclaim, self._change_all)
        self._faults = Copies(_fault, self._change_all)
        self._info = PublishedInfo(self._change_all)
        self._workloads = _ByOwner(Workload.read, self._changed.add)
        self._placing = asyncio.Lock()
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        vacated = {"labelSelector": f"{STATE_LABEL} in ({','.join(sorted(VACATED))})"}
        async with self._tasks as tasks:
            for path, selectors, mirror in (
                (STATEFUL_SETS, JOBS, self._jobs),
                ("/api/v1/pods", JOBS, self._pods),
                ("/api/v1/pods", occupancy.OTHER_PODS, self._others),
                (NODES, {"labelSelector": RECLAIM_LABEL}, self._reclaims),
                (NODES, vacated, self._faults),
            ):
                tasks.create_task(self._api.follow(path, selectors, mirror, record_error))
            tasks.create_task(occupancy.publish(self._api, self._moved, self._ours, self._others))
            tasks.create_task(self._info.follow(self._api))
            tasks.create_task(self._follow_workloads())
            tasks.create_task(ResourceQuotas(self._api).run())
            while not self._info.known:
                await asyncio.sleep(TICK_SECONDS)
            for tick in itertools.count():
                if tick % SWEEP_TICKS == 0:
                    self._change_all()
                    for uid in self._done.keys() - self._jobs.items.keys():
                        del self._done[uid]
                for uid in self._changed - self._busy:
                    self._changed.discard(uid)
                    if uid in self._jobs.items:
                        self._busy.add(uid)
                        tasks.create_task(self._attend(self._jobs.items[uid]))
                await asyncio.sleep(TICK_SECONDS)

    async def _follow_workloads(self) -> None:
        while not self._info.now.queued_pools:  # until then the API may not know their kind
            await asyncio.sleep(1)
        await self._api.follow(WORKLOADS, JOBS, self._workloads, record_error)

    def _change_all(self, _: object = None) -> None:
        self._changed.update(self._jobs.items)

    def _scene(self) -> Scene:
        return Scene(
            now=time.time(),
            node_wait=self._node_wait,
            reclaims=self._reclaims.items,
            faults=self._faults.items,
        )

    async def _attend(self, job: Job) -> None:
        try:
            await self._step(job, list(self._pods.by_owner.get(job.uid, {}).values()))
        except KubespokeError as error:
            # These two mean a change that is yet to be seen.
            if not (isinstance(error, ApiError) and error.status in (404, 409)):
                record("failed", job=f"{job.namespace}/{job.name}", why=str(error))
        finally:
            if job.status.state == State.WAITING or job.status.roll_call:
                await asyncio.sleep(job.size / MEMBERS_A_SECOND)
            self._busy.discard(job.uid)

    async def _step(self, job: Job, pods: list[Member]) -> None:
        queue = self._info.now.queue_for(job.namespace, job.pool)
        own = JobWorkload(self._api, job, *queue) if queue else None
        workload = self._workloads.items.get(job.uid)

        def decided() -> Status:
            return decide(job, pods, self._scene(), verdict_of(workload) if own else UNQUEUED)

        status = decided()
        if own and status != job.status and State.QUEUED in (status.state, job.status.state):
            workload = await own.read()  # its watch may lag behind the job's
            status = decided()
        if status != job.status and _may_lag(job, pods, status):
            pods = await actions.read_pods(self._api, job)
            status = decided()
        if (job.status.state, status.state) == (State.QUEUED, State.WAITING):
            await self._start(job, status)
        elif status != job.status:
            await self._advance(job, current(job, pods), status)
        elif not actions.follows(job, queued=bool(own)):
            await self._record(job, job.status)
        else:
            if not job.status.ended:
                await self._converge(job, pods)
            if own:  # last, since it fails while Kueue is down
                await self._keep_queued(own, workload, pods)

    async def _record(self, job: Job, status: Status, place: Sequence[Object] = ()) -> Object:
        queued = bool(self._info.now.queue_for(job.namespace, job.pool))
        written = await actions.record_status(self._api, job, status, queued=queued, place=place)
        name = f"{job.namespace}/{job.name}"
        record("job", job=name, state=status.state, reason=status.reason)
        return written

    async def _start(self, job: Job, status: Status) -> None:
        """One job of a pool is placed at a time, or two would choose the same nodes."""
        pool = self._info.now.pool(job.pool)
        if not (pool and pool.efa_devices and job.node_terms and job.size > 1):
            await self._record(job, status)
            return
        async with self._placing:
            if any(
                self._is_landing(each)
                for each in self._jobs.items.values()
                if each.pool == job.pool
            ):
                self._changed.add(job.uid)
                return
            place = await find_place(self._api, job, occupancy.taken(self._ours, self._others))
            written = await self._record(job, replace(status, placed=bool(place)), place)
            if self._jobs.items.get(job.uid) is job:
                self._jobs.change(written, gone=False)

    def _is_landing(self, job: Job) -> bool:
        pods = self._pods.by_owner.get(job.uid, {}).values()
        return job.status.placed and sum(bool(pod.node) for pod in pods) < job.size

    async def _keep_queued(
        self, own: JobWorkload, workload: Workload | None, pods: list[Member]
    ) -> None:
        """A job holds quota for as long as it holds nodes that others could use."""

        def holds_nodes(pods: list[Member]) -> bool:
            return any(pod.node and pod.node not in self._faults.items for pod in pods)

        status = own.job.status
        if status.ended:
            if workload and not holds_nodes(pods):
                await own.delete()
        elif not workload:
            await own.create()
        elif status.wants_pods:
            if not (workload.admitted or workload.evicted) and holds_nodes(pods):
                await own.adopt(workload)
        elif workload.admitted and workload.evicted and not holds_nodes(pods):
            pods = await actions.read_pods(self._api, own.job)
            if not holds_nodes(pods):
                await own.release(workload)

    async def _advance(self, job: Job, members: list[Member], status: Status) -> None:
        before, logs = job.status, None
        # First, since any host deletes pods as soon as it sees the new status.
        if before.state == State.RUNNING or (before.state == State.RESTARTING and status.ended):
            logs = await read_logs(self._api, job, members, set(status.lost))
        await self._record(job, status)
        if logs:
            await keep_logs(self._api, job, logs, last=status.ended)
        elif (before.state, status.state) == (State.RESTARTING, State.RUNNING):
            self._tasks.create_task(self._keep_last_words(job, members))

    async def _keep_last_words(self, job: Job, members: list[Member]) -> None:
        """What the members printed as they stopped."""
        await asyncio.sleep(signals.HURRIED_SECONDS)
        try:
            await keep_logs(self._api, job, await read_logs(self._api, job, members, set()))
        except ApiError as error:
            record_error(error)

    async def _converge(self, job: Job, pods: list[Member]) -> None:
        """Makes the pods and their processes what the job's status says."""
        members, done = current(job, pods), self._done[job.uid]
        if job.status.state == State.WAITING and job.launcher != Launcher.TORCHRUN:
            await self._create_keys(job, members, done)
        if job.status.state == State.RUNNING and not all(each.address for each in members):
            return
        if not job.launcher:
            if job.status.state == State.RUNNING and not members[0].has_hosts:
                await actions.publish_hosts(self._api, job, members)
        elif job.status.serial and done.signal != (signal := signals.signal_of(job)):
            await signals.publish(self._api, job, members)
            done.signal = signal

        old = [pod for pod in pods if pod.round < job.status.round]
        reclaim = self._scene().first_reclaim(old)
        grace = grace_seconds(reclaim, time.time()) if reclaim else None
        await actions.delete_pods(self._api, job, [pod for pod in old if not pod.leaving], grace)
        lost = [member for member in members if member.uid in job.status.lost]
        # The StatefulSet makes a successor only when the pod is gone. Without the member's own
        # word, that takes its kubelet's, or repair's once EC2 has ended the instance.
        fenced = [member for member in lost if progress(job, member).stopped]
        await actions.delete_pods(self._api, job, fenced, 0)
        others = [each for each in lost if not each.leaving and each not in fenced]
        await actions.delete_pods(self._api, job, others, None)

    async def _create_keys(self, job: Job, members: list[Member], done: _Done) -> None:
        """Once, and again if no pod starts: those that were there may have been a namesake's."""
        bound = min((each.bound_at for each in members if each.bound_at), default=time.time())
        stuck = time.time() - bound > KEYS_SECONDS and not any(each.address for each in members)
        if (occasion := job.status.round if stuck else 0) not in done.keys:
            await actions.create_keys(self._api, job)
            done.keys.add(occasion)


def _may_lag(job: Job, pods: list[Member], status: Status) -> bool:
    """Whether the decision must rest on a fresh list, which takes seconds for a large job.

    A watch that lags must cost no job its run. But what it says of the very pods that an attempt
    started with stays true, and a restart in place goes by that alone.
    """
    if job.status.state == State.RUNNING and fingerprint(current(job, pods)) != job.status.members:
        return True
    return status.round != job.status.round or status.state == State.FAILED


def _reclaim(node: Object) -> float | None:
    time = node["metadata"].get("labels", {}).get(RECLAIM_LABEL, "")
    return int(time) if time.isdecimal() else None


def _fault(node: Object) -> Fault | None:
    return record_of(node["metadata"]).fault
