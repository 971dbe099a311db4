"""Carrying out a decision. Each write names the version or uid that it was decided on."""

import asyncio
from collections.abc import Collection
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from agent.kubernetes import ApiError, ClusterApi, side_by_side, unless
from infra.protocol import jobs as names
from infra.protocol.gangs import JOB_LABEL, ROUND_LABEL
from infra.protocol.jobs import Job, Member, Status, owner_of
from infra.protocol.objects import Object

LOG_LINES = 2000
LOG_BYTES = 200_000
LOGS_KEPT = 4
"""Of the latest attempts. Together they fit in a ConfigMap."""
_READ_BYTES = 10_000_000


async def read_pods(api: ClusterApi, job: Job) -> list[Member]:
    selector = {"labelSelector": f"{JOB_LABEL}={job.name}"}
    pods, _ = await api.read_all(_path(job, "pods"), selector)
    return [Member.read(pod) for pod in pods if owner_of(pod) == job.uid]


async def record_status(api: ClusterApi, job: Job, status: Status) -> None:
    spec: Object = {}
    if status.ended:
        spec["replicas"] = 0
    elif status.round != job.status.round:
        spec["template"] = {"metadata": {"labels": {ROUND_LABEL: str(status.round)}}}
    annotations = {names.STATUS_ANNOTATION: status.encode()}
    patch = {"metadata": {"resourceVersion": job.version, "annotations": annotations}, "spec": spec}
    await api.raw(
        "PATCH", f"/apis/apps/v1/namespaces/{job.namespace}/statefulsets/{job.name}", patch
    )


async def create_keys(api: ClusterApi, job: Job) -> None:
    """They are made here, so that they enter no manifest and no Pulumi state."""
    files = {}
    for name in ("host", "user"):
        key = Ed25519PrivateKey.generate()
        files[name] = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        files[f"{name}.pub"] = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    secret = {
        "metadata": _owned(job, names.keys_name(job.name)),
        "immutable": True,  # or each node would watch it
        "stringData": {name: content.decode() for name, content in files.items()},
    }
    with unless(409):
        await api.raw("POST", _path(job, "secrets"), secret)


async def publish_hosts(api: ClusterApi, job: Job, members: list[Member]) -> None:
    """A pod sees its own annotation at once, where a ConfigMap would take a minute."""
    hosts = {names.HOSTS_ANNOTATION: " ".join(str(member.address) for member in members)}
    patch = {"metadata": {"uid": members[0].uid, "annotations": hosts}}
    await api.raw("PATCH", _path(job, f"pods/{members[0].name}"), patch)


async def delete_pods(
    api: ClusterApi, job: Job, pods: Collection[Member], grace: int | None
) -> None:
    """Without a `grace`, each has the pod's own seconds between SIGTERM and SIGKILL."""

    async def delete(pod: Member) -> None:
        with unless(404, 409):
            options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace}
            await api.raw("DELETE", _path(job, f"pods/{pod.name}"), options)

    await side_by_side(map(delete, pods))


async def keep_log(api: ClusterApi, job: Job, log: bytes) -> None:
    attempt, name = job.status.failures + 1, names.logs_name(job.name)
    # Cut after decoding, as a byte that is not text takes three.
    text = log.decode(errors="replace").encode()[-LOG_BYTES:].decode(errors="ignore")
    data = {str(attempt): text} | dict.fromkeys(map(str, range(1, attempt - LOGS_KEPT + 1)))
    with unless(409):
        await api.raw("POST", _path(job, "configmaps"), {"metadata": _owned(job, name)})
    await api.raw("PATCH", _path(job, f"configmaps/{name}"), {"data": data})


async def read_log(api: ClusterApi, job: Job) -> bytes:
    """The end of the first pod's log, which would go with the pod. A lost node has none to give."""
    # The command's container has become the previous one, if the kubelet has restarted it yet.
    # That may also happen between two tries, and the new container has nothing to say.
    for previous in ("true", "false", "true"):
        query = (
            f"previous={previous}&timestamps=true&tailLines={LOG_LINES}&limitBytes={_READ_BYTES}"
        )
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(5):
                if log := await api.raw("GET", _path(job, f"pods/{job.name}-0/log?{query}")):
                    return log
    return b""


def _owned(job: Job, name: str) -> Object:
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": job.name, "uid": job.uid}
    return {"name": name, "labels": {JOB_LABEL: job.name}, "ownerReferences": [owner]}


def _path(job: Job, rest: str) -> str:
    return f"/api/v1/namespaces/{job.namespace}/{rest}"
