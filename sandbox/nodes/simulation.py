"""Keeps any number of simulated nodes alive, from one process and with two watches."""

import asyncio
import itertools
import random
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from ipaddress import IPv4Network

from agent.kubernetes import ApiError, ClusterApi
from infra.plan.names import POOL_LABEL
from infra.protocol.objects import Object
from sandbox.nodes import objects

NODES = "/api/v1/nodes"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
POD_ADDRESSES = IPv4Network("198.18.0.0/15")  # set aside for benchmarks, and routed nowhere

_OURS = {"labelSelector": objects.LABEL}
_BOUND = {"fieldSelector": "spec.nodeName!="}
# For each kind of request, so that a burst of pods never holds up the heartbeats.
_AT_ONCE = 32


@dataclass(frozen=True)
class _Each:
    """A mirror that keeps nothing."""

    react: Callable[[Object, bool], None]

    def reset(self, found: list[Object]) -> None:
        for each in found:
            self.react(each, False)

    def change(self, changed: Object, *, gone: bool) -> None:
        self.react(changed, gone)


class Simulation:
    def __init__(
        self,
        api: ClusterApi,
        count: int,
        *,
        pool: str | None = None,
        renew_seconds: float = 10,
        own: Mapping[str, ClusterApi] | None = None,
    ) -> None:
        """With `own`, each node writes through its own client there, and waits for no other."""
        self._api, self._own, self._pool, self._renew_seconds = api, own, pool, renew_seconds
        self._names = dict.fromkeys(map(objects.node_name, range(count)))
        self._joins = asyncio.Semaphore(_AT_ONCE)
        self._renewals, self._reports = (
            asyncio.Semaphore(_AT_ONCE) if own is None else nullcontext() for _ in range(2)
        )
        self._tasks = asyncio.TaskGroup()
        self._joined, self._addresses = itertools.count(1), itertools.count()

    async def run(self, progress: Callable[[int], None]) -> None:
        """Runs until it is cancelled, if there are nodes. `progress` is told how many joined."""
        known = await self._remove_others()
        progress(0)
        if self._names:
            await self.keep_alive(known, progress)

    async def keep_alive(self, known: Mapping[str, str], progress: Callable[[int], None]) -> None:
        self._progress = progress
        async with self._tasks as tasks:
            for name in self._names:
                tasks.create_task(self._live(name, known.get(name)))
            tasks.create_task(self._api.follow(NODES, _OURS, _Each(self._node), _complain))
            await self._api.follow("/api/v1/pods", _BOUND, _Each(self._pod), _complain)

    def grow(self, count: int) -> None:
        """While they are being kept alive."""
        for name in map(objects.node_name, range(count)):
            if name not in self._names:
                self._names[name] = None
                self._tasks.create_task(self._live(name, None))

    def _as(self, node: str) -> ClusterApi:
        return self._api if self._own is None else self._own[node]

    async def _remove_others(self) -> dict[str, str]:
        """Gives the uids of the nodes that an earlier run left, and that are still wanted."""

        async def remove(name: str) -> None:
            async with self._joins:
                await self._api.raw("DELETE", f"{NODES}/{name}")

        nodes, _ = await self._api.read_all(NODES, _OURS)
        found = {node["metadata"]["name"]: node["metadata"] for node in nodes}
        kept = {
            name: about["uid"]
            for name, about in found.items()
            if name in self._names and about["labels"].get(POOL_LABEL) == self._pool
        }
        await asyncio.gather(*map(remove, found.keys() - kept.keys()))
        return kept

    async def _live(self, name: str, uid: str | None) -> None:
        async with self._joins:
            if not uid:
                created = await self._as(name).call("POST", NODES, objects.node(name, self._pool))
                uid = str(created["metadata"]["uid"])
            version = await self._renew(name, uid, None)
        self._progress(next(self._joined))
        await asyncio.sleep(random.uniform(0, self._renew_seconds))
        while name in self._names:
            pause = asyncio.ensure_future(asyncio.sleep(self._renew_seconds))
            try:
                async with self._renewals:
                    version = await self._renew(name, uid, version)
            except ApiError as error:
                _complain(error)
                version = ""
            await pause

    async def _renew(self, name: str, uid: str, version: str | None) -> str:
        """One update, as a kubelet sends. Only without the lease's version does it take more."""
        if not version:
            with suppress(ApiError):
                found = await self._as(name).call("GET", f"{LEASES}/{name}")
                version = found["metadata"]["resourceVersion"]
        lease = objects.lease(name, uid, version, self._renew_seconds)
        renewed = await self._as(name).call("PUT", f"{LEASES}/{name}", lease)
        return str(renewed["metadata"]["resourceVersion"])

    def _node(self, node: Object, gone: bool) -> None:
        name = node["metadata"]["name"]
        if gone:
            self._names.pop(name, None)
        elif name in self._names and not objects.is_ready(node):
            # After late heartbeats it was marked as lost, which only its own report undoes.
            status = {"status": objects.node(name, self._pool)["status"]}
            self._tasks.create_task(self._report(name, "PATCH", f"{NODES}/{name}/status", status))

    def _pod(self, pod: Object, gone: bool) -> None:
        about, status, node = pod["metadata"], pod["status"], pod["spec"]["nodeName"]
        if gone or node not in self._names:
            return
        path = f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}"
        if "deletionTimestamp" in about:
            at_once = {"gracePeriodSeconds": 0, "preconditions": {"uid": about["uid"]}}
            self._tasks.create_task(self._report(node, "DELETE", path, at_once))
        elif status["phase"] in ("Pending", "Running") and not objects.is_ready(pod):
            fresh = POD_ADDRESSES[next(self._addresses) % POD_ADDRESSES.num_addresses]
            running = objects.running(pod, status.get("podIP") or str(fresh))
            self._tasks.create_task(self._report(node, "PATCH", f"{path}/status", running))

    async def _report(self, node: str, method: str, path: str, body: Object) -> None:
        while True:
            try:
                async with self._reports:
                    await self._as(node).raw(method, path, body)
                return
            except ApiError as error:
                if not error.passing:
                    return  # the object has gone, or is another by now
                _complain(error)
                await asyncio.sleep(1)


def _complain(error: ApiError) -> None:
    print(error, file=sys.stderr, flush=True)
