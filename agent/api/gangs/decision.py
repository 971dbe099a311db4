"""Which native PodGroups there should be, and how far each gang is bound."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

from infra.protocol.gangs import GANG_LABEL, ROUND_LABEL, min_count
from infra.protocol.objects import Object

OURS = {"app.kubernetes.io/managed-by": "kubespoke-gangs"}
"""The labels of the PodGroups that the controller makes."""

LARGE_GANG = 200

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


def wanted_groups(pods: Collection[Pod], min_members: Mapping[Key, int]) -> dict[Key, Group]:
    """`min_members` is from Coscheduling's PodGroups. A gang that has none gets none, and waits."""
    # The scheduler cannot count these, so the replacement of one of them would wait for ever.
    outside = Counter(
        (pod.namespace, pod.gang, pod.round)
        for pod in pods
        if pod.bound and not pod.group and not pod.leaving
    )
    newest = {(pod.namespace, pod.group): pod for pod in sorted(pods, key=lambda pod: pod.created)}
    return {
        (namespace, name): Group(
            min_count=max(1, size - outside[namespace, pod.gang, pod.round]),
            # The scheduler refuses a group whose priority is not its pods'.
            priority=pod.priority,
            priority_class=pod.priority_class,
        )
        for (namespace, name), pod in newest.items()
        if name and (size := min_members.get((namespace, pod.gang)))
    }


def first_min_count(wanted: Group, pods: int) -> int | None:
    """What a new PodGroup starts with, given how many pods it has. None while it should not exist.

    The scheduler goes through all of a group's pods for each that joins it, which takes minutes for
    thousands. It does not for those that were there before the group, if they are too few for it.
    So a large gang gets its group last, and for a moment with a size that it cannot reach.
    """
    if wanted.min_count < LARGE_GANG:
        return wanted.min_count
    return pods + 1 if pods >= wanted.min_count else None


def count_pods(pods: Collection[Pod], groups: Mapping[Key, Group]) -> Counter[tuple[Key, bool]]:
    """By gang, and by whether they are bound."""
    no_gangs = {key for key, group in groups.items() if not group.min_count}
    return Counter(
        ((pod.namespace, pod.gang), pod.bound)
        for pod in pods
        if not pod.leaving and (pod.namespace, pod.group) not in no_gangs
    )
