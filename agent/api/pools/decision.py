"""What a Capacity Block's dates mean for its pool and its nodes."""

from dataclasses import dataclass

from infra.protocol.capacity_blocks import RECLAIM_LABEL, Block
from infra.protocol.objects import Object

_THEIRS = "kubespoke.io/cordoned-before"


@dataclass(frozen=True, kw_only=True)
class BlockGroup:
    """The Auto Scaling group of a pool that names a Block."""

    name: str
    pool: str
    block: str
    most: int
    desired: int
    running: int
    """After a move to the next Block, the earlier one's instances count too."""


def desired_size(group: BlockGroup, room: int, *, filled: bool) -> int:
    """`room` is how many instances the Block takes now.

    A pool is filled once, so that its operator can scale it down. It is never made smaller than
    what runs, so no node is ended: that is left to AWS.
    """
    wanted = group.desired if filled else max(group.desired, min(room, group.most))
    return min(wanted, max(room, group.running))


def node_patch(node: Object, block: Block | None, now: float, notice: float) -> Object | None:
    """Cordons a node whose Block is ending, and takes that back if the Block has been extended."""
    if block is None:  # EC2 has forgotten it, or is late to list it
        return None
    marked = node["metadata"]["labels"].get(RECLAIM_LABEL)
    reclaim = str(int(block.reclaim)) if block.is_ending(now, notice) else None
    if marked == reclaim and (not reclaim or node["spec"].get("unschedulable")):
        return None
    # A cordon that was there before is someone else's to lift.
    labels, cordoned = node["metadata"]["labels"], bool(node["spec"].get("unschedulable"))
    theirs = cordoned and (not marked or _THEIRS in labels)
    return {
        "metadata": {
            "labels": {RECLAIM_LABEL: reclaim, _THEIRS: "" if reclaim and theirs else None}
        },
        "spec": {"unschedulable": bool(reclaim or theirs) or None},
    }
