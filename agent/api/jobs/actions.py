"""Carrying out a decision. Each write names the version or uid that it was decided on."""

from collections.abc import Collection, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from agent.api.jobs.placement import narrowed
from agent.kubernetes import ClusterApi, side_by_side, unless
from infra.protocol import jobs as names
from infra.protocol.gangs import ADMITTED_LABEL, JOB_LABEL, ROUND_LABEL
from infra.protocol.jobs import Job, Member, Status, owner_of
from infra.protocol.objects import REQUIRED, Object


async def read_pods(api: ClusterApi, job: Job) -> list[Member]:
    selector = {"labelSelector": f"{JOB_LABEL}={job.name}"}
    pods, _ = await api.read_all(path_of(job, "pods"), selector)
    return [Member.read(pod) for pod in pods if owner_of(pod) == job.uid]


def follows(job: Job, *, queued: bool) -> bool:
    """Whether its StatefulSet is as `record_status` leaves it. An `apply` may have undone that."""
    wanted = job.status.wants_pods
    return (job.replicas, job.admitted) == (job.size if wanted else 0, queued and wanted)


async def record_status(
    api: ClusterApi, job: Job, status: Status, *, queued: bool, place: Sequence[Object] = ()
) -> Object:
    """Gives the StatefulSet. `place` is for a status that has just become `placed`."""
    labels = {ADMITTED_LABEL: "true" if queued and status.wants_pods else None}
    if status.round != job.status.round:
        labels[ROUND_LABEL] = str(status.round)
    template: Object = {"metadata": {"labels": labels}}
    if status.placed != job.status.placed:
        terms = {"nodeSelectorTerms": narrowed(job.node_terms, place)}
        template["spec"] = {"affinity": {"nodeAffinity": {REQUIRED: terms}}}
    spec = {"replicas": job.size if status.wants_pods else 0, "template": template}
    annotations = {names.STATUS_ANNOTATION: status.encode()}
    patch = {"metadata": {"resourceVersion": job.version, "annotations": annotations}, "spec": spec}
    return await api.call("PATCH", f"{stateful_sets(job.namespace)}/{job.name}", patch)


async def create_keys(api: ClusterApi, job: Job) -> None:
    """They are made here, so that they enter no manifest and no Pulumi state."""
    files = {}
    for name in ("host", "user"):
        key = Ed25519PrivateKey.generate()
        files[name] = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
        files[f"{name}.pub"] = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    secret = {
        "metadata": owned(job, names.keys_name(job.name)),
        "immutable": True,  # or each node would watch it
        "stringData": {name: content.decode() for name, content in files.items()},
    }
    with unless(409):
        await api.raw("POST", path_of(job, "secrets"), secret)


async def publish_hosts(api: ClusterApi, job: Job, members: list[Member]) -> None:
    """For a job with no launcher. A pod sees its own annotation at once."""
    hosts = {names.HOSTS_ANNOTATION: " ".join(str(member.address) for member in members)}
    patch = {"metadata": {"uid": members[0].uid, "annotations": hosts}}
    await api.raw("PATCH", path_of(job, f"pods/{members[0].name}"), patch)


async def delete_pods(
    api: ClusterApi, job: Job, pods: Collection[Member], grace: int | None
) -> None:
    await side_by_side(api.delete_pod(job.namespace, pod.name, pod.uid, grace) for pod in pods)


def owned(job: Job, name: str) -> Object:
    """The metadata of an object that goes with the job."""
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": job.name, "uid": job.uid}
    return {"name": name, "labels": {JOB_LABEL: job.name}, "ownerReferences": [owner]}


def path_of(job: Job, rest: str) -> str:
    return f"/api/v1/namespaces/{job.namespace}/{rest}"


def stateful_sets(namespace: str) -> str:
    return f"/apis/apps/v1/namespaces/{namespace}/statefulsets"
