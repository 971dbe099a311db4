"""The API for `removal`, which runs in a thread."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from agent.kubernetes import ClusterApi, unless
from infra.protocol.pools import LIFTED, UNFINISHED, Pod, cordon_until

T = TypeVar("T")


@dataclass(frozen=True)
class BlockingNodes:
    api: ClusterApi
    loop: asyncio.AbstractEventLoop

    def pods(self, node: str) -> list[Pod]:
        selector = {"fieldSelector": f"{UNFINISHED},spec.nodeName={node}"}
        listed, _ = self._wait(self.api.read_all("/api/v1/pods", selector))
        return [pod for each in listed if (pod := Pod.read(each["metadata"], node))]

    def cordon(self, node: str, until: int) -> None:
        self._wait(self.api.patch_nodes({node: cordon_until(until)}))

    def uncordon(self, node: str) -> None:
        self._wait(self.api.patch_nodes({node: LIFTED}))

    def evict(self, pod: Pod, *, force: bool) -> None:
        with unless(404, 409, 429):
            self._wait(self.api.raw(*pod.eviction(force=force)))

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(call, self.loop).result()
