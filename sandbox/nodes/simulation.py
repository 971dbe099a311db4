"""Keeps any number of simulated nodes alive, from one process and with one watch."""

import asyncio
import itertools
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network

from agent.api.cluster_api import ApiError, ClusterApi, Object
from infra.plan.names import POOL_LABEL
from sandbox.nodes import objects

NODES = "/api/v1/nodes"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
POD_ADDRESSES = IPv4Network("198.18.0.0/15")  # set aside for benchmarks, and routed nowhere

# For each kind of request, so that a burst of pods never holds up the heartbeats.
_AT_ONCE = 32


class Simulation:
    def __init__(
        self, api: ClusterApi, count: int, *, pool: str | None = None, renew_seconds: float = 10
    ) -> None:
        self._api, self._pool, self._renew_seconds = api, pool, renew_seconds
        self._names = dict.fromkeys(map(objects.node_name, range(count)))
        self._joins, self._renewals, self._pods = (asyncio.Semaphore(_AT_ONCE) for _ in range(3))
        self._tasks = asyncio.TaskGroup()
        self._addresses = itertools.count()
        self._joined = 0

    async def run(self, progress: Callable[[int], None]) -> None:
        """Runs until it is cancelled, if there are nodes. `progress` is told how many joined."""
        known = await self._remove_others()
        progress(0)
        if self._names:
            async with self._tasks:
                for name in self._names:
                    self._tasks.create_task(self._live(name, known.get(name), progress))
                bound = {"fieldSelector": "spec.nodeName!="}
                await self._api.follow("/api/v1/pods", bound, self, _complain)

    def reset(self, pods: list[Object]) -> None:
        for pod in pods:
            self.change(pod, gone=False)

    def change(self, pod: Object, *, gone: bool) -> None:
        due = "deletionTimestamp" in pod["metadata"] or pod["status"]["phase"] == "Pending"
        if due and not gone and pod["spec"]["nodeName"] in self._names:
            self._tasks.create_task(self._serve(pod))

    async def _remove_others(self) -> dict[str, str]:
        """Gives the uids of the nodes that an earlier run left, and that are still wanted."""

        async def remove(name: str) -> None:
            async with self._joins:
                await self._api.raw("DELETE", f"{NODES}/{name}")

        nodes, _ = await self._api.read_all(NODES, {"labelSelector": objects.LABEL})
        found = {node["metadata"]["name"]: node["metadata"] for node in nodes}
        kept = {
            name: about["uid"]
            for name, about in found.items()
            if name in self._names and about["labels"].get(POOL_LABEL) == self._pool
        }
        await asyncio.gather(*map(remove, found.keys() - kept.keys()))
        return kept

    async def _live(self, name: str, uid: str | None, progress: Callable[[int], None]) -> None:
        async with self._joins:
            status = objects.node(name, self._pool)
            if uid:
                await self._api.raw("PATCH", f"{NODES}/{name}/status", status)
            else:
                uid = str((await self._api.call("POST", NODES, status))["metadata"]["uid"])
            version = await self._renew(name, uid, None)
        self._joined += 1
        progress(self._joined)
        await asyncio.sleep(random.uniform(0, self._renew_seconds))
        while True:
            pause = asyncio.ensure_future(asyncio.sleep(self._renew_seconds))
            try:
                async with self._renewals:
                    if not version:  # the node may have been marked as lost meanwhile
                        status = {"status": objects.node(name, self._pool)["status"]}
                        await self._api.raw("PATCH", f"{NODES}/{name}/status", status)
                    version = await self._renew(name, uid, version)
            except ApiError as error:
                _complain(error)
                if error.status == 404 and not version:
                    return  # someone deleted it
                version = ""
            await pause

    async def _renew(self, name: str, uid: str, version: str | None) -> str:
        """One update, as a kubelet sends. Only without the lease's version does it take more."""
        if not version:
            with suppress(ApiError):
                found = await self._api.call("GET", f"{LEASES}/{name}")
                version = found["metadata"]["resourceVersion"]
        lease = objects.lease(name, uid, version, self._renew_seconds)
        renewed = await self._api.call("PUT", f"{LEASES}/{name}", lease)
        return str(renewed["metadata"]["resourceVersion"])

    async def _serve(self, pod: Object) -> None:
        about = pod["metadata"]
        path = f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}"
        if "deletionTimestamp" in about:
            at_once = {"gracePeriodSeconds": 0, "preconditions": {"uid": about["uid"]}}
            request = ("DELETE", path, at_once)
        else:
            address = POD_ADDRESSES[next(self._addresses) % POD_ADDRESSES.num_addresses]
            request = ("PATCH", f"{path}/status", objects.running(pod, str(address)))
        while True:
            try:
                async with self._pods:
                    await self._api.raw(*request)
                return
            except ApiError as error:
                if not error.passing:
                    return  # the pod has gone, or is another by now
                _complain(error)
                await asyncio.sleep(1)


def _complain(error: ApiError) -> None:
    print(error, file=sys.stderr, flush=True)
