"""Which idle nodes are kept for jobs that have lost one, and which as spares. It is pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agent.api.repair.decision import Scene
from agent.api.repair.seen import Node
from infra.protocol.jobs import Job
from infra.protocol.jobs import State as JobState
from infra.protocol.repair import IN_SERVICE, Policy, Record, State

MOST_IMAGES = 3


def nodes_missing(job: Job, scene: Scene) -> int:
    """Only a job that restarts in place goes ahead of the queue."""
    if job.status.state != JobState.RESTARTING:
        return 0
    pods = (pod for pods in scene.pods.values() for pod in pods if pod.job == job.uid)
    return max(0, job.size - sum(pod.uid not in job.status.lost for pod in pods))


def images_of(jobs: Iterable[Job]) -> tuple[str, ...]:
    """Of the largest that run, which lose nodes most often and most dearly."""
    running = (job for job in jobs if job.status.state in (JobState.RUNNING, JobState.RESTARTING))
    images = (job.image for job in sorted(running, key=lambda job: (-job.size, job.image)))
    return tuple(dict.fromkeys(images))[:MOST_IMAGES]


def allot(
    nodes: Sequence[Node],
    records: Mapping[str, Record],
    needs: Mapping[str, int],
    policy: Policy,
    scene: Scene,
    images: tuple[str, ...] = (),
) -> dict[str, Record]:
    """The records that change. `needs` has each job's `reservation`, the longest wait first."""

    def is_free(node: Node) -> bool:
        """Or about to be: it must be held before the scheduler gives it to a waiting job."""
        for pod in scene.pods.get(node.name, ()):
            if pod.is_work and not pod.deadline:
                return False
        usable = node.ready and node.report is not None and records[node.name].state in IN_SERVICE
        if not usable or (node.cordoned and not node.record.cordoned):
            return False
        taints = (each for each in node.taints if each["effect"] != "PreferNoSchedule")
        return all(each["key"] in policy.taints for each in taints)

    def take(count: int, record: Record) -> None:
        def preference(node: Node) -> tuple[bool, bool, bool, bool]:
            own = node.record
            kept = (own.state, own.job) == (record.state, record.job)
            busy = bool(scene.work_on(node))
            return busy, not kept, own.state == State.RESERVED, own.state != State.SPARE

        free.sort(key=preference)
        for node in free[:count]:
            same = (node.record.state, node.record.job) == (record.state, record.job)
            allotted[node.name] = replace(record, since=node.record.since if same else scene.now)
        del free[:count]

    held = (k for k, v in records.items() if v.state in (State.SPARE, State.RESERVED))
    allotted = dict.fromkeys(held, Record())
    free = list(filter(is_free, nodes)) if needs or policy.spares else []
    for job, count in needs.items():
        take(count, Record(state=State.RESERVED, job=job))
    take(policy.spares, Record(state=State.SPARE, images=images))
    return allotted
