"""What the controller, the job's manifests and the command line agree on."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Self

from infra.errors import KubespokeError
from infra.plan.spec import read_versioned
from infra.protocol.gangs import ROUND_LABEL
from infra.protocol.objects import Object

FORMAT = 1

RETRIES_ANNOTATION = "kubespoke.io/retries"
STATUS_ANNOTATION = "kubespoke.io/status"
HOSTS_ANNOTATION = "kubespoke.io/hosts"
"""On the first pod: the address of each member, in order. It is the signal to start."""


def keys_name(job: str) -> str:
    return f"{job}-ssh"


def logs_name(job: str) -> str:
    return f"{job}-logs"


class State(StrEnum):
    WAITING = "Waiting"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


@dataclass(frozen=True, kw_only=True)
class Status:
    """It is kept on the job's StatefulSet, and changes in one write with that set's pods."""

    state: State = State.WAITING
    round: int = 1
    """Rises whenever all pods are replaced."""
    failures: int = 0
    reason: str = ""
    """Why the last round ended."""
    members: str = ""
    """While it runs, a hash of the pods that it started with."""

    @property
    def ended(self) -> bool:
        return self.state in (State.SUCCEEDED, State.FAILED)

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, annotations: Mapping[str, str]) -> Self:
        if STATUS_ANNOTATION not in annotations:
            return cls()
        what = f"the annotation {STATUS_ANNOTATION}"
        try:
            data = read_versioned(annotations[STATUS_ANNOTATION], FORMAT, what)
            return cls(
                state=State(data["state"]),
                round=int(data["round"]),
                failures=int(data["failures"]),
                reason=str(data["reason"]),
                members=str(data["members"]),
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

    @classmethod
    def read(cls, stateful_set: Object) -> Self:
        about = stateful_set["metadata"]
        annotations = about.get("annotations", {})
        return cls(
            namespace=about["namespace"],
            name=about["name"],
            uid=about["uid"],
            version=about["resourceVersion"],
            size=stateful_set["spec"]["replicas"],
            retries=_number(annotations.get(RETRIES_ANNOTATION), 0),
            status=Status.read(annotations),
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
    has_hosts: bool = False

    @property
    def has_succeeded(self) -> bool:
        """The job's command runs in the first pod."""
        return (self.rank, self.exit_code) == (0, 0)

    @classmethod
    def read(cls, pod: Object) -> Self:
        about, status = pod["metadata"], pod["status"]
        true = {
            each["type"]: each for each in status.get("conditions", ()) if each["status"] == "True"
        }
        container: Object = next(iter(status.get("containerStatuses", ())), {})
        now, before = container.get("state", {}), container.get("lastState", {})
        ended = before.get("terminated") or now.get("terminated") or {}
        bound = true.get("PodScheduled", {}).get("lastTransitionTime") or about["creationTimestamp"]
        said = ended or now.get("waiting") or status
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
            has_hosts=HOSTS_ANNOTATION in about.get("annotations", {}),
        )


def owner_of(pod: Object) -> str | None:
    """The uid of its StatefulSet, which a later job of the same name does not share."""
    owners = pod["metadata"].get("ownerReferences", ())
    return next((owner["uid"] for owner in owners if owner.get("controller")), None)


def _detail(reason: str, message: str) -> str:
    parts = (reason if reason not in ("Error", "Completed") else "", " ".join(message.split()))
    return ": ".join(filter(None, parts))[:300]


def _number(text: str | None, otherwise: int) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 10 else otherwise
