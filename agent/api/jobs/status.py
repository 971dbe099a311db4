"""What the controller, the job's manifests and the command line agree on."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Self

from infra.errors import KubespokeError
from infra.plan.spec import read_versioned

FORMAT = 1

RETRIES_ANNOTATION = "kubespoke.io/retries"
STATUS_ANNOTATION = "kubespoke.io/status"
HOSTS_ANNOTATION = "kubespoke.io/hosts"
"""On the first pod: the address of each member, in order. It is the signal to start."""
OCCUPANCY = "kubespoke-occupancy"
"""The ConfigMap that says who holds each node."""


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
