"""Why a job is not running, in plain words. It also answers for any StatefulSet that is a gang."""

import time
from collections import Counter
from dataclasses import dataclass

from infra.plan.names import POOL_LABEL
from infra.protocol.capacity_blocks import shown_time
from infra.protocol.cluster_info import ClusterInfo
from infra.protocol.gangs import GANG_LABEL, HELD_LABEL, JOB_LABEL, min_count
from infra.protocol.jobs import Job, Member, State, owner_of
from infra.protocol.objects import Object
from kubespoke.operations.clients.kubernetes import NATIVE_GROUPS, Kubernetes, api_errors, path
from kubespoke.operations.jobs import published, room
from kubespoke.operations.jobs.lifecycle import find
from kubespoke.operations.jobs.line import place_in_line
from kubespoke.operations.phrases import counted

_MOST_CLAUSES = 6


@dataclass(frozen=True)
class Answer:
    cause: str
    """One of the words that docs/jobs.md lists."""
    message: str
    command: str | None = None
    """What would help."""

    @property
    def well(self) -> bool:
        return self.cause in ("running", "succeeded")


def why(api: Kubernetes, cluster: ClusterInfo, namespace: str, name: str) -> Answer:
    found = find(api, namespace, name)
    with api_errors(f"find out why {name} waits"):
        job = Job.read(found)
        answer = _by_status(job)
        if job.status.state == State.RESTARTING:
            answer = _restarting(api, job)
        elif job.status.state == State.QUEUED and JOB_LABEL in found["metadata"].get("labels", {}):
            answer = _queued(api, cluster, job)
        answer = answer or _by_pods(api, cluster, job, found["spec"])
    earlier = f"; it was restarted because {job.status.reason}"
    if job.status.state == State.QUEUED:
        earlier = f". It is back in line because {job.status.reason}"
    earlier = earlier if job.status.reason and not job.status.ended else ""
    return Answer(answer.cause, f"{name} {answer.message}{earlier}", answer.command)


def _by_status(job: Job) -> Answer | None:
    match job.status.state:
        case State.RUNNING:
            return Answer("running", f"is running on {counted(job.size, 'node')}")
        case State.SUCCEEDED:
            return Answer("succeeded", "has succeeded, and given its nodes back")
        case State.FAILED:
            when = f" in attempt {job.status.attempt}" if job.status.attempt else ""
            return Answer("failed", f"failed{when}: {job.status.reason}")
    return None


def _queued(api: Kubernetes, cluster: ClusterInfo, job: Job) -> Answer:
    if not cluster.queue_for(job.namespace, job.pool):
        return Answer("starting", "waits for the job controller to find it a place")
    return Answer(*place_in_line(published.board(api), job), f"kubespoke queue {cluster.name}")


def _restarting(api: Kubernetes, job: Job) -> Answer:
    if job.status.roll_call:
        return Answer("restarting", "waits for all of its ranks to stop")
    pods = path("pods", job.namespace)
    rows = list(api.rows(pods, labelSelector=f"{JOB_LABEL}={job.name}"))
    if lost := next((row for row in rows if row["metadata"]["uid"] in job.status.lost), None):
        until = f"{lost['Name']} has surely stopped on {lost['Node']}"
        return Answer("fencing", f"keeps its other nodes, and waits until {until}")
    if missing := job.size - sum(row["Node"] != "<none>" for row in rows):
        kept = f"keeps {counted(job.size - missing, 'node')}, and waits for {missing} more"
        return Answer("node-missing", f"{kept}, as pool {job.pool} has no spare or free one")
    return Answer("restarting", "has its nodes, and waits for its new pods to be up")


def _by_pods(api: Kubernetes, cluster: ClusterInfo, job: Job, spec: Object) -> Answer:
    template, selector = spec["template"], _selector(spec["selector"].get("matchLabels", {}))
    labels, needed = template["metadata"].get("labels", {}), job.size
    native = template["spec"].get("schedulingGroup", {}).get("podGroupName")
    if gang := native or labels.get(GANG_LABEL):
        where = path(NATIVE_GROUPS if native else "podgroups", job.namespace, gang)
        if not (group := api.if_there("GET", where)):
            fix = "create it, or delete the job and submit it again"
            return Answer(
                "missing-group", f"names the PodGroup {gang}, which does not exist; {fix}"
            )
        if HELD_LABEL in group["metadata"].get("labels", {}):
            quota = f"the ResourceQuota of {job.namespace} has room for all of its pods"
            command = f"kubectl --context {cluster.name} -n {job.namespace} describe resourcequota"
            return Answer("resource-quota", f"waits in turn until {quota}", command)
        needed = max(needed, min_count(group) if native else group["spec"]["minMember"])
    listed = api.each(path("pods", job.namespace), labelSelector=selector)
    pods = [pod for pod in listed if owner_of(pod) == job.uid]
    members = [Member.read(pod) for pod in pods]
    if leaving := next((member for member in members if member.leaving), None):
        return Answer("starting", f"waits for {leaving.name} to end")
    if len(pods) < needed or not pods:
        return Answer("pods-missing", f"has {len(pods)} of {needed} pods{_refusal(api, job)}")
    if all(member.bound_at for member in members):
        if late := next((member for member in members if not member.address), None):
            return Answer("starting", f"has its nodes; {late.name} is not up yet. {late.detail}")
        cause = "starting" if JOB_LABEL in labels else "running"
        return Answer(cause, f"is {cause} on {counted(job.size, 'node')}")

    wanted = template["spec"].get("nodeSelector", {})
    bound_pods = (
        room.tenant(node, pod, job.namespace)
        for node, pod in published.occupants(api)
        if pod.stateful_set != job.uid
    )
    nodes = api.each(path("nodes"), labelSelector=_selector(wanted))
    verdicts = room.survey(template, nodes, bound_pods)
    answer = by_room(cluster, wanted.get(POOL_LABEL), job.size, verdicts, _scheduler_says(pods))
    return _advised(api, cluster, job, answer)


def by_room(
    cluster: ClusterInfo, pool: str | None, size: int, verdicts: Counter[room.Verdict], said: str
) -> Answer:
    free = verdicts[room.Verdict(room.FREE, room.FREE)]
    taken = [(each, count) for each, count in verdicts.most_common() if each.cause != room.FREE]
    clauses = [(room.FREE, free), *((each.words, count) for each, count in taken[:_MOST_CLAUSES])]
    if rest := sum(count for _, count in taken[_MOST_CLAUSES:]):
        clauses.append(("otherwise taken", rest))
    listed = ", ".join(f"{n} {'is' if n == 1 else 'are'} {words}" for words, n in clauses)
    needs = f"needs {counted(size, 'node')}{f' of pool {pool}' if pool else ''}"
    if free >= size:
        return Answer("scheduling", f"{needs}; {listed}, so it should start soon{said}")

    total = verdicts.total()
    if total < size:
        cause, message = "pool-too-small", f"{needs}, which has only {total}; {listed}"
    else:
        cause, message = taken[0][0].cause, f"{needs}; {listed}"
    most = next((each.max for each in cluster.pools if each.name == pool), 0)
    # More nodes of a kind that is too small would not help.
    grows = total + size - free <= most and all(each.cause != "too-small" for each, _ in taken)
    command = f"kubespoke scale {cluster.name} {pool} {total + size - free}" if grows else None
    return Answer(cause, message, command)


def _advised(api: Kubernetes, cluster: ClusterInfo, job: Job, answer: Answer) -> Answer:
    """Of a job that lacks nodes. Its command is one that the caller may run."""
    overview = f"kubespoke queue {cluster.name}"
    if (pool := cluster.pool(job.pool)) and pool.autoscale and answer.cause != "scheduling":
        shortage = published.shortages(api).get(pool.name)
        if shortage and shortage.until > time.time():
            got = f"pool {pool.name} got {shortage.got} of {shortage.asked} nodes ({shortage.why})"
            again = f"gave them back, and tries again at {shown_time(shortage.until)}"
            return Answer(
                "no-capacity", f"needs {counted(job.size, 'node')}; {got}, {again}", overview
            )
        if answer.command:
            return Answer("growing", f"{answer.message}; the pool is growing for it", overview)
    if answer.command and not _is_operator(api):
        return Answer(answer.cause, f"{answer.message}; an operator can grow the pool", overview)
    return answer


def _is_operator(api: Kubernetes) -> bool:
    asked = {"spec": {"resourceAttributes": {"verb": "patch", "resource": "nodes"}}}
    review = api.call("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", asked)
    return bool(review["status"]["allowed"])


def _refusal(api: Kubernetes, job: Job) -> str:
    about = f"involvedObject.uid={job.uid},reason=FailedCreate"
    events = list(api.each(path("events", job.namespace), fieldSelector=about))
    latest = max(events, key=lambda event: str(event["lastTimestamp"]), default=None)
    return f": {latest['message']}" if latest else ""


def _scheduler_says(pods: list[Object]) -> str:
    said = Counter(
        condition["message"]
        for pod in pods
        for condition in pod["status"].get("conditions", ())
        if condition["type"] == "PodScheduled" and condition.get("message")
    )
    return f". The scheduler last said: {said.most_common(1)[0][0]}" if said else ""


def _selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
