"""What the repair controller keeps on each Node, its settings, and its history."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Self, TypeVar

from infra.errors import KubespokeError
from infra.plan.spec import read_versioned
from infra.protocol.config_maps import Packed
from infra.protocol.health import Fault, Remedy, seconds
from infra.protocol.objects import Object

FORMAT = 1
REPAIR_LEASE = "kubespoke-repair"

STATE_LABEL = "kubespoke.io/state"
"""On each Node that is not simply in service."""
RECORD_ANNOTATION = "kubespoke.io/repair"
REQUEST_ANNOTATION = "kubespoke.io/request"
"""An operator's `Request`. The controller removes it as it acts."""
HELD_TAINT = "kubespoke.io/held"
"""Its value is the node's state, or the `reservation` of the one job that may use it."""

POLICIES = "kubespoke-pools"
"""A ConfigMap of the add-ons, with each pool's `Policy`."""
HISTORY = Packed("kubespoke-repairs", "history.json.gz")
"""It outlasts the Nodes that it tells of."""
HISTORY_LENGTH = 3000

T = TypeVar("T")


class State(StrEnum):
    READY = "ready"
    SPARE = "spare"
    RESERVED = "reserved"
    TESTING = "testing"
    RETIRING = "retiring"
    """Its fault can wait, so it keeps its work and takes no more."""
    FAULTY = "faulty"
    """It waits for its turn."""
    DRAINING = "draining"
    DRAINED = "drained"
    REBOOTING = "rebooting"
    REPLACING = "replacing"
    GONE = "gone"
    """EC2 says that its instance is ending, or has."""


IN_SERVICE = frozenset({State.READY, State.SPARE, State.RESERVED})
VACATED = frozenset(State) - IN_SERVICE - {State.TESTING, State.RETIRING}
"""Jobs leave a node in one of these."""


class Request(StrEnum):
    DRAIN = "drain"
    REBOOT = "reboot"
    REPLACE = "replace"
    TEST = "test"


REQUESTED = "Requested"
"""The reason of a `Fault` that stands for an operator's request."""


@dataclass(frozen=True, kw_only=True)
class Record:
    state: State = State.READY
    since: float = 0
    fault: Fault | None = None
    """What it is out of service for. It stays until the node has passed its test."""
    boot: str = ""
    """The boot id with which it entered this state."""
    test: str | None = None
    """The id of the test that the node is to run. Empty until it is surely idle."""
    job: str = ""
    """The `reservation` of the job that it is kept for."""
    images: tuple[str, ...] = ()
    """What a spare is to pull, since that takes far longer than the rest of a restart."""
    cordoned: bool = False
    """The Node's cordon is the controller's own, and so its to lift."""

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, text: str) -> Self:
        data = read_versioned(text, FORMAT, f"the annotation {RECORD_ANNOTATION}")
        return cls(
            state=State(data["state"]),
            since=seconds(data["since"]),
            fault=Fault.read(data["fault"]) if data["fault"] else None,
            boot=str(data["boot"]),
            test=None if data["test"] is None else str(data["test"]),
            job=str(data["job"]),
            images=tuple(map(str, data["images"])),
            cordoned=bool(data["cordoned"]),
        )


def annotation(about: Object, name: str, read: Callable[[str], T]) -> T | None:
    """From a Node's metadata. A node can write anything there, which must stop nobody."""
    try:
        return read(about["annotations"][name])
    except (KubespokeError, ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        return None


def record_of(about: Object) -> Record:
    return annotation(about, RECORD_ANNOTATION, Record.read) or Record()


def reservation(namespace: str, job: str) -> str:
    """Short enough for a taint's value."""
    return f"job-{hashlib.sha256(f'{namespace}/{job}'.encode()).hexdigest()[:16]}"


@dataclass(frozen=True, kw_only=True)
class Policy:
    """By default that of a pool which the add-ons do not know yet."""

    automatic: bool = True
    at_once: int | None = None
    spares: int = 0
    retest_seconds: int = 0
    """0 for never."""
    conditions: Mapping[str, Remedy] = field(default_factory=dict)
    taints: tuple[str, ...] = ()
    """The keys of the pool's own, which its jobs tolerate."""

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, text: str) -> Self:
        data = read_versioned(text, FORMAT, f"the ConfigMap {POLICIES}")
        conditions = {name: Remedy(remedy) for name, remedy in data["conditions"].items()}
        data |= {"conditions": conditions, "taints": tuple(data["taints"])}
        return cls(**data)


@dataclass(frozen=True, kw_only=True)
class Event:
    """A node has entered a state."""

    time: float
    node: str
    pool: str
    state: str
    reason: str
    message: str


def encode_history(events: Iterable[Event]) -> Object:
    """The ConfigMap."""
    return HISTORY.holding({"events": list(map(vars, events))})


def decode_history(config_map: Object) -> list[Event]:
    return [Event(**each) for each in HISTORY.read(config_map)["events"]]
