"""Submitting, finding and deleting jobs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kubernetes.client import ApiException

from infra.errors import BadInputError, KubespokeError
from infra.plan.names import POOL_LABEL
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.jobs import Job, Status, keys_name, logs_name
from infra.protocol.objects import Object
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors, path
from spokes.jobs.manifests import render, script_name, variables_name
from spokes.jobs.plan import GPU, JobPlan


def submit(api: Kubernetes, plan: JobPlan, cluster: str) -> None:
    """Creates all of the job, or none of it."""
    name, namespace = plan.spec.name, plan.spec.namespace
    *parts, members = render(plan)
    with api_errors(f"submit {name}"):
        if api.if_there("GET", path("podgroups", namespace)) is None:
            raise KubespokeError(
                f"{cluster} knows no PodGroups yet; "
                f"its operator can run `pulumi up -s {cluster}.addons`"
            )
        if api.if_there("GET", path("statefulsets", namespace, name)):
            raise BadInputError(
                f"{name} exists in {namespace}; choose another name, or first run "
                f"`kubespoke job delete {cluster} {name} -n {namespace}`"
            )
        # A StatefulSet is admitted even if its pods will not be.
        pod = members["spec"]["template"]
        trial = pod | {"metadata": pod["metadata"] | {"generateName": f"{name}-"}}
        api.call("POST", path("pods", namespace), trial, dryRun="All")

        # First, so that it settles who has the name, and the rest can go when it does.
        uid = api.call("POST", path("statefulsets", namespace), members)["metadata"]["uid"]
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": uid}
        try:
            for part in parts:
                part["metadata"]["ownerReferences"] = [owner]
                api.call("POST", path(f"{part['kind'].lower()}s", namespace), part)
        except BaseException:
            with suppress(ApiException):
                api.call("DELETE", path("statefulsets", namespace, name))
            raise


def find(api: Kubernetes, namespace: str, name: str) -> Object:
    with api_errors(f"read {name}"):
        if found := api.if_there("GET", path("statefulsets", namespace, name)):
            return found
    raise BadInputError(f"there is no job {name} in {namespace}; `kubespoke job list` shows them")


def require_job(api: Kubernetes, namespace: str, name: str) -> Object:
    if JOB_LABEL not in (found := find(api, namespace, name))["metadata"].get("labels", {}):
        raise BadInputError(f"{name} is a StatefulSet that is no job; use kubectl for it")
    return found


def find_job(api: Kubernetes, namespace: str, name: str) -> Job:
    return Job.read(require_job(api, namespace, name))


def delete(api: Kubernetes, namespace: str, name: str) -> None:
    """Its parts are deleted here and now, so that the name is free at once. Checkpoints stay."""
    parts = (
        ("statefulsets", name),
        ("podgroups", name),
        ("configmaps", script_name(name)),
        ("configmaps", logs_name(name)),
        ("secrets", keys_name(name)),
        ("secrets", variables_name(name)),
    )
    with api_errors(f"delete {name}"):
        for kind, part in parts:
            found = api.if_there("GET", where := path(kind, namespace, part))
            if found and found["metadata"].get("labels", {}).get(JOB_LABEL) == name:
                api.if_there("DELETE", where)


def summaries(api: Kubernetes, namespace: str | None) -> Iterator[dict[str, Any]]:
    with api_errors("list jobs"):
        for each in api.each(path("statefulsets", namespace), labelSelector=JOB_LABEL):
            yield _summary(each)


def _summary(stateful_set: Object) -> dict[str, Any]:
    about, pod = stateful_set["metadata"], stateful_set["spec"]["template"]["spec"]
    container = pod["containers"][0]
    variables = {each["name"]: each.get("value") for each in container.get("env", ())}
    try:
        status = Status.read(about.get("annotations", {}))
        progress = {"state": status.state, "failures": status.failures, "reason": status.reason}
    except KubespokeError as error:
        progress = {"state": "Unknown", "failures": 0, "reason": str(error)}
    return {
        "namespace": about["namespace"],
        "name": about["name"],
        **progress,
        "pool": pod.get("nodeSelector", {}).get(POOL_LABEL),
        "nodes": int(variables.get("KUBESPOKE_NODES") or stateful_set["spec"]["replicas"]),
        "up": stateful_set["status"].get("readyReplicas", 0),
        "gpus": int(container["resources"].get("limits", {}).get(GPU, 0)),
        "checkpoint": variables.get("KUBESPOKE_CHECKPOINT"),
        "submitted": about["creationTimestamp"],
    }
