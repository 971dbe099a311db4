"""A researcher's wishes for a job, checked against the cluster and with every default decided."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from infra.errors import BadInputError
from infra.fleet.problems import shown
from infra.protocol.cluster_info import ClusterInfo, PoolInfo
from infra.protocol.jobs import GRACE_SECONDS, Launcher
from infra.protocol.objects import GPU

EFA = "vpc.amazonaws.com/efa"
MAX_NAME = 52
"""Kubernetes adds 11 characters to it in a label of 63."""
MAX_RETRIES = 1000
MAX_TEXT_BYTES = 64 * 1024
"""Of the command and the environment, which every pod repeats."""

SECONDS = {
    "grace_seconds": (1, 3600),
    "max_seconds": (1, 365 * 86400),
    "hang_seconds": (10, 7 * 86400),
}
# member.sh knows these two.
GIVEN, RUN = "/etc/kubespoke-job", "/run/kubespoke-job"
SSH_CONFIG, SHARED_MEMORY = "/etc/ssh/ssh_config", "/dev/shm"

_OWN_MOUNTS = (GIVEN, RUN, SSH_CONFIG, SHARED_MEMORY)
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"
_QUANTITY = r"[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE])?"


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    name: str
    image: str
    command: Sequence[str]
    nodes: int
    gpus: int | None = None
    """On each node."""
    pool: str | None = None
    namespace: str = "default"
    checkpoint: str | None = None
    """A directory on one of the pool's filesystems, or an s3:// URL."""
    service_account: str = "default"
    retries: int = 3
    priority: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    """Their values are in the pods' spec."""
    secret_env: Mapping[str, str] = field(default_factory=dict)
    """Their values are in a Secret."""
    resources: Mapping[str, str] = field(default_factory=dict)
    """What each pod takes besides GPUs, in place of its share of the node."""
    launcher: str = Launcher.MPI
    secrets: Sequence[str] = ()
    """Of the namespace. `NAME` gives its keys as variables, and `NAME:/PATH` as files."""
    grace_seconds: int = GRACE_SECONDS
    max_seconds: int | None = None
    """Of running, in all attempts together."""
    hang_seconds: int | None = None


@dataclass(frozen=True, kw_only=True)
class JobPlan:
    spec: JobSpec
    pool: PoolInfo
    earlier_checkpoints: Sequence[str] = ()
    """Where its default checkpoint may have been before the pool's filesystems changed."""


def plan_job(cluster: ClusterInfo, spec: JobSpec) -> JobPlan:
    if not cluster.gang_scheduling:
        raise BadInputError(
            f"{cluster.name} has no gang scheduler, which jobs need; "
            "its operator can write `gang_scheduling: true` in the fleet file"
        )
    _check_values(spec)
    pool = _pool(cluster, spec)
    _check_size(cluster, spec, pool)
    if spec.gpus and not pool.gpu:
        raise BadInputError(
            f"pool {pool.name} ({pool.instance_type}) has no GPUs; name another, or ask for none"
        )
    if spec.gpus is None and pool.gpu:
        raise BadInputError(f"pool {pool.name} has GPUs; say how many each node needs with --gpus")
    _check_secrets(spec, pool)
    if spec.checkpoint is not None:
        return JobPlan(spec=replace(spec, checkpoint=_checked(spec.checkpoint, pool)), pool=pool)
    first_written = sorted(pool.mounts, key=lambda mount: mount != pool.first_mount)
    places = [f"{mount}/checkpoints/{spec.namespace}/{spec.name}" for mount in first_written]
    spec = replace(spec, checkpoint=next(iter(places), None))
    return JobPlan(spec=spec, pool=pool, earlier_checkpoints=places[1:])


def check_name(what: str, name: str, longest: int = 63) -> str:
    if len(name) > longest or not re.fullmatch(_LABEL, name):
        raise BadInputError(
            f"{shown(name)} is no name for a {what}; use up to {longest} lower-case letters, "
            "digits and inner hyphens"
        )
    return name


def _check_values(spec: JobSpec) -> None:
    check_name("job", spec.name, MAX_NAME)
    check_name("namespace", spec.namespace)
    if not re.fullmatch(r"[!-~]+", spec.image):
        raise BadInputError(
            f"{shown(spec.image)} is no image; give one such as example.com/train:1"
        )
    if isinstance(spec.command, str) or not any(spec.command):
        raise BadInputError("the job has no command; give its words, as in: -- mpirun ./train")
    if spec.nodes < 1 or (spec.gpus or 0) < 0 or not 0 <= spec.retries <= MAX_RETRIES:
        raise BadInputError(
            f"a job has 1 or more nodes, 0 or more GPUs and 0 to {MAX_RETRIES} retries"
        )
    if spec.launcher not in list(Launcher):
        raise BadInputError(f"{shown(spec.launcher)} is no launcher; write {' or '.join(Launcher)}")
    for name, (least, most) in SECONDS.items():
        if (seconds := getattr(spec, name)) is not None and seconds not in range(least, most + 1):
            raise BadInputError(f"a job's {name} are {least} to {most}, not {seconds}")
    env = {**spec.env, **spec.secret_env}
    for name in env:
        if not re.fullmatch(r"(?!KUBESPOKE_)[A-Za-z_][A-Za-z0-9_]*", name):
            raise BadInputError(
                f"{shown(name)} is no name for a variable; use letters, digits and underscores, "
                "and leave KUBESPOKE_ to kubespoke"
            )
    for name, amount in spec.resources.items():
        if name == GPU or not re.fullmatch(_QUANTITY, amount):
            raise BadInputError(
                f"{shown(f'{name}={amount}')} is no resource to ask for; "
                "write one such as memory=512Gi, and GPUs with --gpus"
            )
    text = "".join((*spec.command, *env, *env.values())).encode(errors="replace")
    if len(text) > MAX_TEXT_BYTES:
        raise BadInputError(
            f"the command and variables take over {MAX_TEXT_BYTES >> 10} KiB; put them in the image"
        )


def _pool(cluster: ClusterInfo, spec: JobSpec) -> PoolInfo:
    """The named one, or else the only one that suits."""
    pools = {pool.name: pool for pool in cluster.pools}
    suiting = [pool for pool in cluster.pools if pool.gpu == bool(spec.gpus)] or cluster.pools
    if spec.pool in pools:
        return pools[spec.pool]
    if spec.pool is None and len(suiting) == 1:
        return suiting[0]
    if not pools:
        raise BadInputError(f"{cluster.name} has no pools; add one to the fleet file")
    cause = "has several pools" if spec.pool is None else f"has no pool {shown(spec.pool)}"
    raise BadInputError(f"{cluster.name} {cause}; choose from {', '.join(pools)} with --pool")


def _check_size(cluster: ClusterInfo, spec: JobSpec, pool: PoolInfo) -> None:
    never = f"a job of {spec.nodes} nodes could never start"
    if spec.nodes > pool.for_jobs:
        spares = f", of which {pool.spares} are spares" if pool.spares else ""
        raise BadInputError(
            f"{never}, as pool {pool.name} has at most {pool.max}{spares}; ask for fewer, or have "
            f"the operator raise clusters.{cluster.name}.pools.{pool.name}.max"
        )
    if queue := cluster.queue_for(spec.namespace, pool.name):
        team, _ = queue
        if spec.nodes > (limit := team.limit(pool)):
            raise BadInputError(
                f"{never}, as {team.name} has a quota of {limit} in pool {pool.name} and may not "
                f"borrow; ask for fewer, or have the operator raise groups.{team.name}.quota"
            )
    if pool.gpus and (spec.gpus or 0) > pool.gpus:
        raise BadInputError(f"a node of pool {pool.name} has {pool.gpus} GPUs; ask for no more")


def _check_secrets(spec: JobSpec, pool: PoolInfo) -> None:
    taken = [PurePosixPath(each) for each in (*_OWN_MOUNTS, *pool.mounts)]
    for secret in spec.secrets:
        found = re.fullmatch(rf"{_LABEL}(\.{_LABEL})*(:(?P<path>(/[\w][\w.-]*)+))?", secret)
        if isinstance(spec.secrets, str) or not found:
            raise BadInputError(
                f"{shown(secret)} names no Secret; write NAME, or NAME:/PATH for files"
            )
        if found["path"]:
            path = PurePosixPath(found["path"])
            if any(path.is_relative_to(each) or each.is_relative_to(path) for each in taken):
                raise BadInputError(f"the job already has a volume at {path}; choose another path")
            taken.append(path)


def _checked(checkpoint: str, pool: PoolInfo) -> str:
    if re.fullmatch(r"s3://[a-z0-9][a-z0-9.-]+(/.*)?", checkpoint):
        return checkpoint
    path = PurePosixPath(checkpoint)
    if ".." in path.parts or not any(map(path.is_relative_to, pool.mounts)):
        places = " or ".join((*(f"under {each}" for each in pool.mounts), "as s3://BUCKET/PATH"))
        raise BadInputError(
            f"checkpoints in {shown(checkpoint)} would be lost with the pods; "
            f"for pool {pool.name}, give a place {places}"
        )
    return str(path)
