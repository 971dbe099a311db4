"""What is known of a pool at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from infra.protocol.health import Fault
from infra.protocol.repair import State

if TYPE_CHECKING:
    from infra.protocol.capacity_blocks import Block

CORDON_LABEL = "kubespoke.io/cordoned-until"
"""In seconds since the epoch."""
LIFTED: dict[str, dict[str, Any]] = {
    "metadata": {"labels": {CORDON_LABEL: None}},
    "spec": {"unschedulable": None},
}
"""A merge patch."""


@dataclass(frozen=True, kw_only=True)
class Instance:
    id: str
    current: bool
    """It was launched from the group's current launch template."""


@dataclass(frozen=True, kw_only=True)
class PoolGroup:
    pool: str
    name: str
    least: int
    most: int
    desired: int
    instances: tuple[Instance, ...]
    """Without those that are being terminated."""
    block: Block | None = None
    """The Capacity Block that it launches into."""


@dataclass(frozen=True, kw_only=True)
class Node:
    """It is named by its instance's id."""

    name: str
    ready: bool
    lags: bool = False
    """Its kubelet is older than the API, as after a launch in the middle of an upgrade."""
    cordoned: bool = False
    cordoned_until: int | None = None
    """In seconds since the epoch, if the cordon is one of `kubespoke scale`'s."""
    state: State = State.READY
    """Repair's word for it."""
    fault: Fault | None = None


@dataclass(frozen=True, kw_only=True)
class Pod:
    """One that has not finished, and that is more than a part of its node as a DaemonSet's is."""

    namespace: str
    name: str
    uid: str
    node: str
    movable: bool = False
    """A replica of an add-on, which can start again on another node and lose nothing."""
    ending: bool = False


def outdated(group: PoolGroup, nodes: Mapping[str, Node]) -> list[Instance]:
    lagging = {node.name for node in nodes.values() if node.lags}
    return [each for each in group.instances if not each.current or each.id in lagging]


def is_stranded(pod: Pod, nodes: Mapping[str, Node]) -> bool:
    """It is no work: a pod on a dead node never finishes ending."""
    return pod.ending and not (pod.node in nodes and nodes[pod.node].ready)
