"""The little that the controller keeps of each pod and PodGroup."""

from dataclasses import dataclass
from typing import Self

from infra.protocol.gangs import GANG_LABEL, ROUND_LABEL, min_count
from infra.protocol.objects import Object

OURS = {"app.kubernetes.io/managed-by": "kubespoke-gangs"}
"""The labels of the PodGroups that the controller makes."""

Key = tuple[str, str]
"""A namespace and a name."""


@dataclass(frozen=True, kw_only=True)
class Pod:
    namespace: str
    gang: str
    """Its label, which names a PodGroup of Coscheduling's kind."""
    group: str | None
    """Its native PodGroup. A pod from before the upgrade to native gangs has none."""
    round: str = ""
    created: str = ""
    priority: int = 0
    priority_class: str = ""
    bound: bool = False
    leaving: bool = False

    @classmethod
    def read(cls, pod: Object) -> Self:
        about, spec = pod["metadata"], pod["spec"]
        return cls(
            namespace=about["namespace"],
            gang=about["labels"][GANG_LABEL],
            group=spec.get("schedulingGroup", {}).get("podGroupName"),
            round=about["labels"].get(ROUND_LABEL, ""),
            created=about["creationTimestamp"],
            priority=spec.get("priority", 0),
            priority_class=spec.get("priorityClassName", ""),
            bound="nodeName" in spec,
            leaving="deletionTimestamp" in about,
        )


@dataclass(frozen=True, kw_only=True)
class Group:
    """A native PodGroup."""

    min_count: int
    priority: int = 0
    priority_class: str = ""
    ours: bool = True
    uid: str = ""

    @classmethod
    def read(cls, group: Object) -> Self:
        return cls(
            min_count=min_count(group),
            priority=group["spec"].get("priority", 0),
            ours=OURS.items() <= group["metadata"].get("labels", {}).items(),
            uid=group["metadata"]["uid"],
        )
