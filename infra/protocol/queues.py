"""Kueue's Workloads, and the board on which every group can see the queues.

A Workload holds its pods' commands and variables, so only its own team may read it.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Self

from infra.protocol.config_maps import Packed
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.objects import Object, requests_of, total_of, true_conditions

KUEUE_GROUP = "kueue.x-k8s.io"
KUEUE_API = f"{KUEUE_GROUP}/v1beta2"
WORKLOADS = f"/apis/{KUEUE_API}/workloads"
KUEUE_NAMESPACE = "kueue-system"
KUEUE_LEASE = "kueue-leader"
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
DEFAULT_QUEUE = "default"
"""The LocalQueue that Kueue gives to work which names none."""

QUEUES_LEASE = "kubespoke-queues"
BOARD = Packed("kubespoke-queues", "board.json.gz")


def owner_or_itself(workload: Object) -> Object:
    owners: list[Object] = workload["metadata"].get("ownerReferences") or [workload["metadata"]]
    return owners[0]


@dataclass(frozen=True, kw_only=True)
class Workload:
    namespace: str
    name: str
    uid: str = ""
    version: str = ""
    owner: str = ""
    """The uid of the job, Job, pod or other object that it stands for."""
    owner_name: str = ""
    owner_kind: str = ""
    queue: str = ""
    """Its LocalQueue."""
    priority: int = 0
    created: float = 0
    requests: Mapping[str, Decimal] = field(default_factory=dict)
    """Of all its pods."""
    admitted: bool = False
    """It holds quota. After an eviction it does until its pods have gone."""
    evicted: Object | None = None
    """That condition. It stays until the next admission."""
    active: bool = True
    obstacle: str = ""
    """Why Kueue would not admit it even with quota to spare."""
    conditions: tuple[Object, ...] = ()

    @classmethod
    def read(cls, workload: Object) -> Self:
        about, spec, true = workload["metadata"], workload["spec"], true_conditions(workload)
        status, owner = workload.get("status", {}), owner_or_itself(workload)
        conditions, requests = tuple(status.get("conditions") or ()), dict[str, Decimal]()
        finished = {each["name"]: each["count"] for each in status.get("reclaimablePods") or ()}
        for pods in spec["podSets"]:
            count = pods["count"] - finished.get(pods["name"], 0)
            for name, amount in total_of(requests_of(pods["template"]["spec"])).items():
                requests[name] = requests.get(name, Decimal()) + count * amount
        said = next((c["message"] for c in conditions if c["type"] == "QuotaReserved"), "")
        misfit = said.startswith("couldn't assign") and "insufficient" not in said
        return cls(
            namespace=about["namespace"],
            name=about["name"],
            uid=about["uid"],
            version=about["resourceVersion"],
            owner=owner["uid"],
            owner_name=owner["name"],
            owner_kind="job" if JOB_LABEL in about.get("labels", {}) else owner.get("kind", ""),
            queue=spec.get("queueName", ""),
            priority=spec.get("priority", 0),
            created=datetime.fromisoformat(about["creationTimestamp"]).timestamp(),
            requests=requests,
            admitted="QuotaReserved" in true and "Finished" not in true,
            evicted=true.get("Evicted"),
            active=spec.get("active", True) and "Finished" not in true,
            obstacle=said if misfit else "",
            conditions=conditions,
        )


@dataclass(frozen=True, kw_only=True)
class Waiter:
    namespace: str
    name: str
    kind: str
    uid: str
    nodes: float
    priority: int
    since: float


@dataclass(frozen=True, kw_only=True)
class Line:
    """One team's queue for one pool. All is in nodes, of which a small pod has a part."""

    team: str
    pool: str
    quota: int
    granted: float
    """Less than the quota while the pool lacks nodes."""
    used: float
    may_borrow: bool
    waiting: tuple[Waiter, ...] = ()
    """In Kueue's order."""

    @property
    def borrowed(self) -> float:
        return max(0, self.used - self.quota)


@dataclass(frozen=True, kw_only=True)
class Board:
    lines: tuple[Line, ...] = ()
    capacity: Mapping[str, int] = field(default_factory=dict)
    """By pool, the nodes that work can have now."""
    kueue_up: bool = True

    def encode(self) -> Object:
        """The ConfigMap."""
        return BOARD.holding(asdict(self))

    @classmethod
    def read(cls, config_map: Object) -> Self:
        data = BOARD.read(config_map)
        lines = (
            Line(**line | {"waiting": tuple(Waiter(**each) for each in line["waiting"])})
            for line in data["lines"]
        )
        return cls(lines=tuple(lines), capacity=data["capacity"], kueue_up=data["kueue_up"])
