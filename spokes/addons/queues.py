"""Each team's queues in Kueue, and the policies that leave no way around them.

A pool is a cohort, with a ClusterQueue for each team. Their amounts depend on how many nodes the
pool has, so the queue controller writes those.
"""

from collections.abc import Iterator

from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import READ, Manifest, cluster_role, manifest, rule
from infra.plan.names import POOL_LABEL
from infra.protocol.cluster_info import ClusterInfo, PoolInfo, Team
from infra.protocol.gangs import ADMITTED_LABEL, GANG_LABEL, JOB_LABEL, JOBS_USER
from infra.protocol.objects import GPU
from infra.protocol.queues import DEFAULT_QUEUE, KUEUE_API, KUEUE_GROUP, QUEUE_LABEL
from spokes.addons.admission import BY_STATEFUL_SET, check, has_label, literal, policy, writes

# Kueue keeps a queue until its work has ended, and `pulumi up` is not to wait for that.
_MAY_LINGER = {"pulumi.com/skipAwait": "true"}
_CREATE = ["CREATE"]


def objects(plan: ClusterPlan) -> Iterator[Manifest]:
    if not (pools := (info := plan.info).queued_pools):
        return
    for pool in pools:
        # Kueue drops an empty list, which a refresh would take for drift.
        tolerations = {"tolerations": list(pool.taints)} if pool.taints else {}
        flavor = {"nodeLabels": {POOL_LABEL: pool.name}, **tolerations}
        yield _kueue("ResourceFlavor", pool.name, None, flavor)
        yield _kueue("Cohort", pool.name, None, {})
    for team in info.teams:
        yield from (_cluster_queue(team, pool) for pool in pools)
        for namespace in team.namespaces:
            for name, pool in _local_queues(team, pools).items():
                target = {"clusterQueue": team.cluster_queue(pool.name)}
                yield _kueue("LocalQueue", name, namespace, target)
    viewer = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
    readable = rule(KUEUE_GROUP, ["localqueues", "workloads"], READ)
    yield cluster_role("kubespoke:queue-reader", readable, labels=viewer)
    yield from _only_admitted_jobs(info)
    yield from _only_what_fits(info)


def belongs_in_a_queue(info: ClusterInfo, pod: str) -> str:
    """In CEL, given a pod's spec: it asks for GPUs or for a pool, and a quota may cover those."""
    pool, queued = _pool_of(pod), info.queued_pools
    gpus = f"({pod}.containers + {pod}.?initContainers.orValue([])).exists(c, {_gpus('c')} != '0')"
    with_gpus = ["", *(each.name for each in queued)] if any(each.gpu for each in queued) else []
    without = [each.name for each in queued if not each.gpu]
    named = has_label("object", QUEUE_LABEL)
    return f"{named} || {pool} in {literal(without)} || {gpus} && {pool} in {literal(with_gpus)}"


def _pool_of(pod: str) -> str:
    return f"{pod}.?nodeSelector[?{literal(POOL_LABEL)}].orValue('')"


def _gpus(container: str) -> str:
    """As text. A container that requests them has that limit too."""
    return f"string({container}.?resources.?limits[?{literal(GPU)}].orValue('0'))"


def _kueue(kind: str, name: str, namespace: str | None, spec: Manifest) -> Manifest:
    return manifest(KUEUE_API, kind, name, namespace, annotations=_MAY_LINGER, spec=spec)


def _cluster_queue(team: Team, pool: PoolInfo) -> Manifest:
    own = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(team.namespaces)}
    spec = {
        "cohortName": pool.name,
        "namespaceSelector": {"matchExpressions": [own]},
        # Loans are called in. No job is preempted for its priority, or within its team's quota.
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "Never"},
    }
    return _kueue("ClusterQueue", team.cluster_queue(pool.name), None, spec)


def _local_queues(team: Team, pools: list[PoolInfo]) -> dict[str, PoolInfo]:
    """One for each pool, and the default."""
    first = min(pools, key=lambda pool: (not pool.gpu, pool.name not in team.quota))
    return {DEFAULT_QUEUE: first} | {pool.name: pool for pool in pools}


def _in_teams(info: ClusterInfo) -> str:
    return f"request.namespace in {literal([n for team in info.teams for n in team.namespaces])}"


def _only_admitted_jobs(info: ClusterInfo) -> Iterator[Manifest]:
    """Kueue's webhooks pass over whatever has the label of a job."""
    pools = [pool.name for pool in info.queued_pools]
    elsewhere = literal([pool.name for pool in info.pools if pool.name not in pools])
    admitted = f"{has_label('object', ADMITTED_LABEL)} && {BY_STATEFUL_SET}"
    waits = "a job gets its pods once its team's queue has admitted it; see `kubespoke job why`"
    yield from policy(
        "kubespoke-job-admission",
        [writes("", "pods", operations=_CREATE)],
        [check(f"{admitted} || {_pool_of('object.spec')} in {elsewhere}", literal(waits))],
        when={
            "team": _in_teams(info),
            "of-a-job": has_label("object", JOB_LABEL),
            "for-real": "!request.dryRun",
        },
    )
    now, before = (
        has_label(f"{each}.spec.template", ADMITTED_LABEL) for each in ("object", "oldObject")
    )
    forged = f"only the job controller sets the label {ADMITTED_LABEL}; remove it"
    yield from policy(
        "kubespoke-job-admitted-label",
        [writes("apps", "statefulsets")],
        [check(f"!({now}) || oldObject != null && {before}", literal(forged))],
        when={
            "team": _in_teams(info),
            "other": f"request.userInfo.username != {literal(JOBS_USER)}",
        },
    )
    owned = (
        "object.metadata.?ownerReferences.orValue([]).exists(o, o.kind in ['Job', 'StatefulSet'])"
    )
    whole = f"{owned} || {has_label('object', f'{KUEUE_GROUP}/pod-group-name')}"
    one_by_one = (
        "Kueue would admit this gang's pods one by one; make them with a Job or a StatefulSet, or "
        f"give them the label {KUEUE_GROUP}/pod-group-name too"
    )
    yield from policy(
        "kubespoke-gang-admission",
        [writes("", "pods", operations=_CREATE)],
        [check(whole, literal(one_by_one))],
        when={
            "in-a-gang": has_label("object", GANG_LABEL),
            "queued": has_label("object", f"{KUEUE_GROUP}/managed"),
        },
    )


def _only_what_fits(info: ClusterInfo) -> list[Manifest]:
    """Kueue itself would let such work wait for ever."""
    queues = {
        f"{namespace}/{name}": [pool.name, str(team.limit(pool) * pool.gpus)]
        for team in info.teams
        for namespace in team.namespaces
        for name, pool in _local_queues(team, info.queued_pools).items()
    }

    def of_job(job: str, copies: str) -> str:
        at_once = f"[{job}.?parallelism.orValue(1), {job}.?completions.orValue(1000000)].min()"
        return f"{{'pods': dyn({copies} * {at_once}), 'spec': dyn({job}.template.spec)}}"

    replicated = of_job("j.template.spec", "j.?replicas.orValue(1)")
    sets = (
        "request.kind.kind == 'Pod' ? [{'pods': dyn(1), 'spec': dyn(object.spec)}]"
        f" : request.kind.kind == 'Job' ? [{of_job('object.spec', '1')}]"
        " : request.kind.kind == 'StatefulSet' ?"
        " [{'pods': dyn(object.spec.replicas), 'spec': dyn(object.spec.template.spec)}]"
        f" : object.spec.replicatedJobs.map(j, {replicated})"
    )
    in_its_pool = f"variables.sets.all(s, {_pool_of('s.spec')} in ['', variables.queue[0]])"
    each_pod = f"s.spec.containers.map(c, quantity({_gpus('c')}).asInteger()).sum()"
    name = f"object.metadata.labels[{literal(QUEUE_LABEL)}]"
    choices = f"; give it the label {QUEUE_LABEL}, with one of: " + ", ".join(
        pool.name for pool in info.queued_pools
    )
    unknown = "size(variables.queue) == 0"
    return policy(
        "kubespoke-team-limits",
        [
            writes("", "pods", operations=_CREATE),
            writes("apps", "statefulsets", operations=_CREATE),
            writes("batch", "jobs", operations=_CREATE),
            writes("jobset.x-k8s.io", "jobsets", operations=_CREATE),
        ],
        [
            check(f"!({unknown})", f"'there is no queue ' + {name} + {literal(choices)}"),
            check(
                f"{unknown} || {in_its_pool}",
                f"'its queue is for pool ' + variables.queue[0] + {literal(choices)}",
            ),
            check(
                f"{unknown} || variables.gpus <= int(variables.queue[1])",
                "'it could never start: it asks for ' + string(variables.gpus) + ' GPUs, and its"
                " team can have at most ' + variables.queue[1] + ' in pool ' + variables.queue[0]"
                " + '; ask for fewer'",
            ),
        ],
        when={"team": _in_teams(info), "queued": has_label("object", QUEUE_LABEL)},
        variables={
            "queue": f"{literal(queues)}[?(request.namespace + '/' + {name})].orValue([])",
            "sets": sets,
            "gpus": f"variables.sets.map(s, int(s.pods) * int({each_pod})).sum()",
        },
    )
