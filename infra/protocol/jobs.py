"""What the controller, the job's manifests and the command line agree on."""

import json
from dataclasses import asdict, dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Self

from infra.errors import KubespokeError
from infra.plan.names import POOL_LABEL
from infra.plan.spec import read_versioned
from infra.protocol.gangs import ADMITTED_LABEL, ROUND_LABEL
from infra.protocol.members import PROGRESS_CONDITION, Progress
from infra.protocol.objects import REQUIRED, Object, controller_of, true_conditions

FORMAT = 2
"""Format 1 counts no attempts and no time, and knows no restart in place."""

RETRIES_ANNOTATION = "kubespoke.io/retries"
MAX_TIME_ANNOTATION = "kubespoke.io/max-seconds"
HANG_ANNOTATION = "kubespoke.io/hang-seconds"
OWNER_ANNOTATION = "kubespoke.io/owner"
STATUS_ANNOTATION = "kubespoke.io/status"
HOSTS_ANNOTATION = "kubespoke.io/hosts"
"""On the first pod of a job with no launcher: each member's address. It is the signal to start."""
LAUNCHER_VARIABLE = "KUBESPOKE_LAUNCHER"
NODES_VARIABLE = "KUBESPOKE_NODES"
GRACE_SECONDS = 30

# What Kubernetes says of a pod whose node was lost, or has rebooted under it.
_NODE_FAULTS = {
    "DeletionByTaintManager",
    "DeletionByPodGC",
    "UnexpectedAdmissionError",
    "ContainerStatusUnknown",
    "Unknown",
}


def keys_name(job: str) -> str:
    return f"{job}-ssh"


class Launcher(StrEnum):
    MPI = "mpi"
    TORCHRUN = "torchrun"


class State(StrEnum):
    QUEUED = "Queued"
    """It has not been admitted, and has no pods."""
    WAITING = "Waiting"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    """It keeps its healthy pods, while their processes stop and the others are replaced."""
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


@dataclass(frozen=True, kw_only=True)
class Status:
    """It is kept on the job's StatefulSet, and changes in one write with that set's pods."""

    state: State = State.WAITING
    round: int = 1
    """Rises whenever all pods are replaced."""
    attempt: int = 0
    """How often the command has been started."""
    failures: int = 0
    """The restarts that count against its retries."""
    reason: str = ""
    """Why the last attempt or round ended."""
    members: str = ""
    """While it runs, a hash of the pods that it started with."""
    lost: tuple[str, ...] = ()
    """While it restarts, the uids of the pods that are to go."""
    roll_call: bool = False
    """The attempt may have failed by its own fault, or by a node's that nobody knows of yet."""
    hurry: bool = False
    """A node has broken, so no checkpoint could be written in a grace period."""
    placed: bool = False
    """Its pods are to start on certain switches, and nowhere else."""
    serial: int = 0
    started: float = 0
    """When it first ran. Like `since`, in seconds since the epoch, and 0 if unknown."""
    since: float = 0
    """When it entered this state."""
    ran: float = 0
    """Seconds in all attempts that have ended."""

    @property
    def ended(self) -> bool:
        return self.state in (State.SUCCEEDED, State.FAILED)

    @property
    def wants_pods(self) -> bool:
        return not self.ended and self.state != State.QUEUED

    def run_time(self, now: float) -> float:
        running = self.state == State.RUNNING and self.since
        return self.ran + (max(0, now - self.since) if running else 0)

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, stateful_set: Object) -> Self:
        annotations = stateful_set["metadata"].get("annotations", {})
        if STATUS_ANNOTATION not in annotations:
            return cls(state=State.WAITING if stateful_set["spec"]["replicas"] else State.QUEUED)
        what = f"the annotation {STATUS_ANNOTATION}"
        try:
            data = read_versioned(annotations[STATUS_ANNOTATION], FORMAT, what, oldest=1)
            state, failures = State(data["state"]), int(data["failures"])
            attempts = failures + (state in (State.RUNNING, State.SUCCEEDED))
            data = asdict(cls(attempt=attempts)) | data
            return cls(
                state=state,
                round=int(data["round"]),
                attempt=int(data["attempt"]),
                failures=failures,
                reason=str(data["reason"]),
                members=str(data["members"]),
                lost=tuple(map(str, data["lost"])),
                roll_call=bool(data["roll_call"]),
                hurry=bool(data["hurry"]),
                placed=bool(data["placed"]),
                serial=int(data["serial"]),
                started=float(data["started"]),
                since=float(data["since"]),
                ran=float(data["ran"]),
            )
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise KubespokeError(
                f"{what} was edited; delete the job, and submit it again"
            ) from error


@dataclass(frozen=True, kw_only=True)
class Job:
    namespace: str
    name: str
    uid: str
    version: str
    size: int
    retries: int
    status: Status
    launcher: str | None = None
    """None for pods from before format 2. They take no signals, so all restart together."""
    pool: str = ""
    image: str = ""
    grace: int = GRACE_SECONDS
    max_seconds: int | None = None
    hang_seconds: int | None = None
    owner: str = ""
    """Who submitted it."""
    priority_class: str = ""
    replicas: int = 0
    admitted: bool = False
    """Its pods get the label that says so."""
    node_terms: tuple[Object, ...] = ()
    """Of its pods' required node affinity."""

    @classmethod
    def read(cls, stateful_set: Object) -> Self:
        about, template = stateful_set["metadata"], stateful_set["spec"]["template"]
        annotations, pod = about.get("annotations", {}), template["spec"]
        required = pod.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED, {})
        return cls(
            namespace=about["namespace"],
            name=about["name"],
            uid=about["uid"],
            version=about["resourceVersion"],
            size=size_of(stateful_set),
            retries=_number(annotations.get(RETRIES_ANNOTATION), 0),
            status=Status.read(stateful_set),
            launcher=variables_of(pod).get(LAUNCHER_VARIABLE),
            pool=pod.get("nodeSelector", {}).get(POOL_LABEL, ""),
            image=pod["containers"][0].get("image", ""),
            grace=pod.get("terminationGracePeriodSeconds", GRACE_SECONDS),
            max_seconds=_number(annotations.get(MAX_TIME_ANNOTATION), 0) or None,
            hang_seconds=_number(annotations.get(HANG_ANNOTATION), 0) or None,
            owner=annotations.get(OWNER_ANNOTATION, ""),
            priority_class=pod.get("priorityClassName", ""),
            replicas=stateful_set["spec"]["replicas"],
            admitted=ADMITTED_LABEL in template.get("metadata", {}).get("labels", {}),
            node_terms=tuple(required.get("nodeSelectorTerms", ())),
        )


@dataclass(frozen=True, kw_only=True)
class Member:
    name: str
    uid: str
    rank: int = 0
    round: int = 1
    node: str | None = None
    bound_at: float | None = None
    address: str | None = None
    """Set once it is ready."""
    leaving: bool = False
    exit_code: int | None = None
    """Of its container, which the kubelet has restarted, or will."""
    detail: str = ""
    """The kubelet's last word on it."""
    lost_with_node: bool = False
    progress: Progress = field(default_factory=Progress)
    has_hosts: bool = False

    @property
    def is_dead(self) -> bool:
        return self.leaving or self.exit_code is not None

    @classmethod
    def read(cls, pod: Object) -> Self:
        about, status, true = pod["metadata"], pod["status"], true_conditions(pod)
        container: Object = next(iter(status.get("containerStatuses", ())), {})
        now, before = container.get("state", {}), container.get("lastState", {})
        ended = before.get("terminated") or now.get("terminated") or {}
        bound = true.get("PodScheduled", {}).get("lastTransitionTime") or about["creationTimestamp"]
        said = ended or now.get("waiting") or status
        causes = (each.get("reason") for each in (true.get("DisruptionTarget", {}), status, ended))
        # The kubelet also calls a container unknown that it has evicted for its own excess.
        evicted = status.get("reason") == "Evicted"
        return cls(
            name=about["name"],
            uid=about["uid"],
            rank=_number(about["name"].rpartition("-")[2], 0),
            round=_number(about["labels"].get(ROUND_LABEL), 1),
            node=pod["spec"].get("nodeName"),
            bound_at=datetime.fromisoformat(bound).timestamp()
            if "nodeName" in pod["spec"]
            else None,
            address=status.get("podIP") if "Ready" in true else None,
            leaving="deletionTimestamp" in about or status["phase"] == "Failed",
            exit_code=ended.get("exitCode"),
            detail=_detail(said.get("reason", ""), said.get("message", "")),
            lost_with_node=not evicted and not _NODE_FAULTS.isdisjoint(causes),
            progress=_progress(true.get(PROGRESS_CONDITION)),
            has_hosts=HOSTS_ANNOTATION in about.get("annotations", {}),
        )


def variables_of(pod_spec: Object) -> dict[str, str]:
    """Those that are written out."""
    listed = pod_spec["containers"][0].get("env", ())
    return {each["name"]: each["value"] for each in listed if "value" in each}


def size_of(stateful_set: Object) -> int:
    """Also while it has no replicas."""
    spec = stateful_set["spec"]
    return _number(variables_of(spec["template"]["spec"]).get(NODES_VARIABLE), spec["replicas"])


def owner_of(pod: Object) -> str | None:
    """The uid of its StatefulSet, which a later job of the same name does not share."""
    return (controller_of(pod) or {}).get("uid")


def _progress(condition: Object | None) -> Progress:
    try:
        return Progress.read(condition["message"]) if condition else Progress()
    except (KubespokeError, ValueError, LookupError, TypeError, OverflowError):
        return Progress()  # one node's nonsense must not stop the controller of all jobs


def _detail(reason: str, message: str) -> str:
    parts = (reason if reason not in ("Error", "Completed") else "", " ".join(message.split()))
    return ": ".join(filter(None, parts))[:300]


def _number(text: str | None, otherwise: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else otherwise
