"""Priority classes. They order the queue and evict nobody, as one lost pod stops a whole job."""

from collections.abc import Iterator, Mapping

from infra.plan.addons import DEFAULT_PRIORITY, PRIORITIES, AddonsPlan
from infra.plan.manifests import Manifest, manifest
from infra.protocol.gangs import JOB_LABEL, JOBS_USER
from infra.protocol.queues import KUEUE_GROUP
from spokes.addons.admission import BY_STATEFUL_SET, check, has_label, literal, policy, writes

_DESCRIPTIONS = {
    "low": "Starts when nothing else waits.",
    DEFAULT_PRIORITY: "For pods that name no class.",
    "high": "Takes the next free nodes.",
}


def objects(plan: AddonsPlan) -> Iterator[Manifest]:
    for name, value in PRIORITIES.items():
        yield manifest(
            "scheduling.k8s.io/v1",
            "PriorityClass",
            name,
            value=value,
            preemptionPolicy="Never",
            description=_DESCRIPTIONS[name],
            globalDefault=name == DEFAULT_PRIORITY,
        )
    if plan.max_priorities:
        yield from _limits(plan.max_priorities)


def _limits(highest: Mapping[str, str]) -> Iterator[Manifest]:
    """A job is judged when it is submitted, so that a new limit ends none that runs."""
    known = literal(PRIORITIES)
    variables = {
        "name": f"{literal(highest)}[request.namespace]",
        "most": f"{known}[variables.name]",
    }
    limited = f"request.namespace in {literal(list(highest))}"
    message = (
        "'the highest priority in ' + request.namespace + ' is ' + variables.name"
        " + '; ask for that one, or have the operator raise max_priority of your group'"
    )
    of_a_job = f"{has_label('object', JOB_LABEL)} && {BY_STATEFUL_SET}"
    yield from policy(
        "kubespoke-max-priority",
        [
            writes("", "pods", operations=["CREATE"]),
            writes(KUEUE_GROUP, "workloads", operations=["CREATE"]),
        ],
        [check("object.spec.?priority.orValue(0) <= variables.most", message)],
        when={
            "limited": limited,
            "not-a-job": f"!({of_a_job}) && request.userInfo.username != {literal(JOBS_USER)}",
        },
        variables=variables,
    )
    now, before = (
        f"{each}.spec.template.spec.?priorityClassName.orValue('')"
        for each in ("object", "oldObject")
    )
    # Only a pod shows the value of a class of the cluster's own, so a job may use none of those.
    other = f"{has_label('object.spec.template', JOB_LABEL)} ? 1000000 : -1000000"
    value = f"{known}[?({now} == '' ? {literal(DEFAULT_PRIORITY)} : {now})].orValue({other})"
    yield from policy(
        "kubespoke-max-priority-templates",
        [writes("apps", "deployments", "statefulsets"), writes("batch", "jobs")],
        [check(f"{value} <= variables.most", message)],
        when={"limited": limited, "new": f"oldObject == null || {now} != {before}"},
        variables=variables,
    )
