"""Fills a pool when its Capacity Block starts, and gives its pods notice before the Block ends."""

import asyncio
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from agent.api.jobs.occupancy import OTHER_PODS
from agent.api.pools.decision import BlockGroup, desired_size, node_patch
from agent.daemon import record
from agent.kubernetes import NODES, ClusterApi, side_by_side
from infra.plan.names import POOL_TAG
from infra.protocol.capacity_blocks import (
    BLOCK_LABEL,
    BLOCK_TAG,
    FILLED,
    RECLAIM_LABEL,
    Block,
    grace_seconds,
    is_block,
)
from infra.protocol.objects import Object
from infra.protocol.pools import tagged_groups
from infra.release.bucket import Bucket

_MARKER = json.dumps({"format": 1}).encode()


@dataclass(kw_only=True)
class Blocks:
    api: ClusterApi
    ec2: Any
    scaling: Any
    bucket: Bucket
    tags: Mapping[str, str]
    """The cluster's own."""
    notice: float
    in_use: list[Block] = field(default_factory=list)
    """Those in which the cluster has nodes."""

    async def step(self) -> None:
        groups = await asyncio.to_thread(self._groups)
        if not groups and not await self._has_nodes(BLOCK_LABEL):
            self.in_use = []
            return
        # Read anew each time, since a Block can be extended.
        blocks = await asyncio.to_thread(self._blocks)
        self.in_use = [
            block
            for block in blocks.values()
            if block.state == "active" and await self._has_nodes(f"{BLOCK_LABEL}={block.id}")
        ]
        await self._give_notice(blocks)
        for group in groups:
            await asyncio.to_thread(self._resize, group, blocks.get(group.block))

    async def _give_notice(self, blocks: Mapping[str, Block]) -> None:
        now = time.time()
        ending = [block.id for block in self.in_use if block.is_ending(now, self.notice)]
        selectors = [RECLAIM_LABEL, *(f"{BLOCK_LABEL}={id_},!{RECLAIM_LABEL}" for id_ in ending)]
        patches, reclaims = {}, {}
        for selector in selectors:
            for node in (await self.api.read_all(NODES, {"labelSelector": selector}))[0]:
                name = node["metadata"]["name"]
                block = blocks.get(node["metadata"]["labels"].get(BLOCK_LABEL))
                if patch := node_patch(node, block, now, self.notice):
                    patches[name] = patch
                if block and block.id in ending:
                    reclaims[name] = block.reclaim
        await self.api.patch_nodes(patches)
        if patches:
            record("capacity-block-notice", ending=ending, nodes=len(patches))
        if reclaims:
            await self._stop_other_pods(reclaims)

    async def _stop_other_pods(self, reclaims: Mapping[str, float]) -> None:
        """The job controller stops its own. No disruption budget could keep these running."""

        async def stop(pod: Object) -> None:
            about, reclaim = pod["metadata"], reclaims[pod["spec"]["nodeName"]]
            grace = grace_seconds(reclaim, time.time())
            await self.api.delete_pod(about["namespace"], about["name"], about["uid"], grace)

        pods, _ = await self.api.read_all("/api/v1/pods", OTHER_PODS)
        running = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
        await side_by_side(stop(pod) for pod in running if pod["spec"]["nodeName"] in reclaims)

    def _resize(self, group: BlockGroup, block: Block | None) -> None:
        room = block.instances if block and block.takes_nodes(time.time(), self.notice) else 0
        marker = f"{FILLED}/{group.pool}/{group.block}"
        filled = not room or self.bucket.has(marker)
        if (size := desired_size(group, room, filled=filled)) != group.desired:
            self.scaling.set_desired_capacity(AutoScalingGroupName=group.name, DesiredCapacity=size)
            record("resized", pool=group.pool, block=group.block, was=group.desired, now=size)
        if not filled:
            self.bucket.create(marker, _MARKER)

    async def _has_nodes(self, selector: str) -> bool:
        return bool((await self.api.get(NODES, {"labelSelector": selector, "limit": "1"}))["items"])

    def _groups(self) -> list[BlockGroup]:
        return list(map(_group, tagged_groups(self.scaling, self.tags, BLOCK_TAG)))

    def _blocks(self) -> dict[str, Block]:
        pages = self.ec2.get_paginator("describe_capacity_reservations").paginate()
        listed = filter(is_block, filter(None, pages.search("CapacityReservations[]")))
        return {block.id: block for block in map(Block.read, listed)}


def _group(described: Mapping[str, Any]) -> BlockGroup:
    tags = {tag["Key"]: tag["Value"] for tag in described["Tags"]}
    states = (each["LifecycleState"] for each in described["Instances"])
    return BlockGroup(
        name=described["AutoScalingGroupName"],
        pool=tags[POOL_TAG],
        block=tags[BLOCK_TAG],
        most=described["MaxSize"],
        desired=described["DesiredCapacity"],
        running=sum(not state.startswith(("Terminat", "Detach")) for state in states),
    )
