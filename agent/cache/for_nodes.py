"""The part of the cache that kube-proxy and our own daemons read on every node.

They turn to the API server when it refuses or falls silent. So it does both rather than serve
what is stale, and no pod may read it, since nobody has chosen to publish these objects.
"""

import asyncio
import time

from aiohttp import web

from agent.watch_cache.objects import Item
from agent.watch_cache.query import NAME, RefusalError
from agent.watch_cache.resource import Resource
from agent.watch_cache.server import Cache
from infra.protocol.cache import HEARTBEAT_SECONDS
from infra.protocol.gangs import JOB_LABEL
from infra.protocol.members import signal_name


class _Signals(Resource):
    """Jobs' other ConfigMaps hold their logs."""

    def serves(self, item: Item) -> bool:
        return item.facts[NAME] == signal_name(item.facts.get(JOB_LABEL, ""))


def node_resource(name: str) -> Resource:
    """It is stale until its first list, so an alert tells of add-ons that were never applied."""
    now = time.monotonic()
    if name == "configmaps":
        return _Signals(
            name=name, namespaces=None, selectors={"labelSelector": JOB_LABEL}, lost_at=now
        )
    return Resource(name=name, namespaces=None, lost_at=now)


class NodesCache(Cache):
    @property
    def awaited(self) -> list[str]:
        return [
            each.name
            for each in self.resources
            if not each.synced or each.stale_seconds > HEARTBEAT_SECONDS
        ]

    def caller_of(self, request: web.Request) -> str:
        if not request.get_extra_info("peercert"):
            raise RefusalError(403, "this path serves nodes alone; show a node's certificate")
        return super().caller_of(request)

    async def send_heartbeats(self) -> None:
        while True:
            for resource in self.resources:
                await asyncio.sleep(HEARTBEAT_SECONDS / len(self.resources))
                if not self.awaited:
                    resource.fanout.heartbeat()
