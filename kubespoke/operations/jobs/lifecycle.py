"""Submitting, finding and deleting jobs."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kubernetes.client import ApiException

from infra.errors import BadInputError, KubespokeError
from infra.plan.names import POOL_LABEL
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.jobs import (
    OWNER_ANNOTATION,
    Job,
    Status,
    keys_name,
    owner_of,
    size_of,
    variables_of,
)
from infra.protocol.objects import GPU, Object
from kubespoke.operations.clients.kubernetes import Kubernetes, api_errors, path, unless
from spokes.jobs.manifests import render, variables_name
from spokes.jobs.plan import JobPlan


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
        for secret in (each.partition(":")[0] for each in plan.spec.secrets):
            if api.if_there("GET", path("secrets", namespace, secret)) is None:
                raise BadInputError(
                    f"there is no Secret {secret} in {namespace}; make it with "
                    f"`kubectl create secret generic {secret} -n {namespace} --from-file=KEY=FILE`"
                )
        members["metadata"]["annotations"][OWNER_ANNOTATION] = _who_am_i(api)
        members["spec"]["replicas"] = 0  # until the job controller has found it a place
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


def _who_am_i(api: Kubernetes) -> str:
    review = api.call("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {"status": {}})
    return str(review["status"]["userInfo"]["username"])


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


def check_rank(stateful_set: Object, rank: int) -> None:
    if rank >= (size := size_of(stateful_set)):
        name = stateful_set["metadata"]["name"]
        raise BadInputError(f"{name} has no rank {rank}; its pods are 0 to {size - 1}")


def live_pod(api: Kubernetes, namespace: str, name: str, rank: int) -> str:
    check_rank(found := require_job(api, namespace, name), rank)
    with api_errors(f"read the pods of {name}"):
        pod = api.if_there("GET", path("pods", namespace, f"{name}-{rank}"))
    if not pod or owner_of(pod) != found["metadata"]["uid"] or pod["status"]["phase"] != "Running":
        raise KubespokeError(f"{name}-{rank} is not running; `kubespoke job why` says why")
    return f"{name}-{rank}"


def delete(api: Kubernetes, namespace: str, name: str) -> None:
    """Its parts are deleted here and now, so that the name is free at once. Checkpoints stay."""
    parts = (
        ("statefulsets", name),
        ("podgroups", name),
        ("secrets", keys_name(name)),
        ("secrets", variables_name(name)),
    )
    with api_errors(f"delete {name}"):
        for kind, part in parts:
            found = api.if_there("GET", where := path(kind, namespace, part))
            if found and found["metadata"].get("labels", {}).get(JOB_LABEL) == name:
                api.if_there("DELETE", where)
        api.raw("DELETE", path("configmaps", namespace), labelSelector=f"{JOB_LABEL}={name}")


def summaries(api: Kubernetes, namespace: str | None) -> Iterator[dict[str, Any]]:
    """Without a namespace, of all that the caller may read."""
    with api_errors("list jobs"):
        try:
            yield from _summaries(api, namespace)
        except ApiException as error:
            if namespace or error.status != 403:
                raise
            for each in api.rows(path("namespaces"), includeObject="None"):
                with unless(403):
                    yield from _summaries(api, each["Name"])


def _summaries(api: Kubernetes, namespace: str | None) -> Iterator[dict[str, Any]]:
    return map(_summary, api.each(path("statefulsets", namespace), labelSelector=JOB_LABEL))


def _summary(stateful_set: Object) -> dict[str, Any]:
    about, pod = stateful_set["metadata"], stateful_set["spec"]["template"]["spec"]
    annotations, now = about.get("annotations", {}), time.time()
    try:
        status = Status.read(stateful_set)
        state, reason = str(status.state), status.reason
    except KubespokeError as error:
        status, state, reason = Status(), "Unknown", str(error)
    since_start = (status.since if status.ended else now) - status.started
    share = (
        min(1, status.run_time(now) / since_start) if status.started and since_start > 0 else None
    )
    return {
        "namespace": about["namespace"],
        "name": about["name"],
        "owner": annotations.get(OWNER_ANNOTATION),
        "state": state,
        "reason": reason,
        "restarts": max(0, status.attempt - 1),
        "failures": status.failures,
        "run_seconds": round(status.run_time(now)),
        "running_share": share,
        "pool": pod.get("nodeSelector", {}).get(POOL_LABEL),
        "nodes": size_of(stateful_set),
        "up": stateful_set["status"].get("readyReplicas", 0),
        "gpus": int(pod["containers"][0]["resources"].get("limits", {}).get(GPU, 0)),
        "checkpoint": variables_of(pod).get("KUBESPOKE_CHECKPOINT"),
        "submitted": about["creationTimestamp"],
    }
