"""Keeps a native PodGroup for each gang that has a PodGroup of Coscheduling's kind.

It runs on every API host with no election. A group that is missing for a moment only makes its
pods wait, so hosts that disagree for that long do no harm.
"""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from prometheus_client.core import GaugeMetricFamily, Metric

from agent.api.gangs.decision import OURS, Group, Key, Pod, count_pods, wanted_groups
from agent.daemon import record
from agent.kubernetes import ApiError, ClusterApi, record_error, unless
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL, NATIVE_API
from infra.protocol.objects import Object

TICK_SECONDS = 0.25
SWEEP_TICKS = 40
"""This often, what failed is tried again and unused groups are deleted."""

_LIVE_PODS = {
    "labelSelector": GANG_LABEL,
    "fieldSelector": "status.phase!=Succeeded,status.phase!=Failed",
}

T = TypeVar("T")


class _Mirror(Generic[T]):
    def __init__(self, read: Callable[[Object], T], changed: asyncio.Event) -> None:
        self.items: dict[Key, T] = {}
        self.listed = asyncio.Event()
        self._read, self._changed = read, changed

    def reset(self, objects: list[Object]) -> None:
        self.items.clear()
        for each in objects:
            self.change(each, gone=False)
        self.listed.set()

    def change(self, changed: Object, *, gone: bool) -> None:
        key = changed["metadata"]["namespace"], changed["metadata"]["name"]
        before = self.items.pop(key, None)
        if not gone:
            self.items[key] = self._read(changed)
        if self.items.get(key) != before:
            self._changed.set()


class Controller:
    def __init__(self, api: ClusterApi) -> None:
        self._api, self._changed = api, asyncio.Event()
        self._pods = _Mirror(Pod.read, self._changed)
        self._groups = _Mirror(Group.read, self._changed)
        self._sizes = _Mirror(lambda group: int(group["spec"]["minMember"]), self._changed)

    async def run(self) -> None:
        watches: tuple[tuple[str, dict[str, str], _Mirror[Any]], ...] = (
            ("/api/v1/pods", _LIVE_PODS, self._pods),
            (f"/apis/{NATIVE_API}/podgroups", {}, self._groups),
            (f"/apis/{COSCHEDULING_API}/podgroups", {}, self._sizes),
        )
        async with asyncio.TaskGroup() as tasks:
            for path, selectors, mirror in watches:
                tasks.create_task(self._api.follow(path, selectors, mirror, record_error))
            for _, _, mirror in watches:
                await mirror.listed.wait()
            for tick in itertools.count():
                if (sweep := tick % SWEEP_TICKS == 0) or self._changed.is_set():
                    self._changed.clear()
                    await self._reconcile(sweep=sweep)
                await asyncio.sleep(TICK_SECONDS)

    async def metrics(self) -> list[Metric]:
        counts = count_pods(self._pods.items.values(), self._groups.items)
        labels = ["namespace", "gang"]
        bound = GaugeMetricFamily("kubespoke_gang_bound_pods", "Pods with a node", labels=labels)
        pending = GaugeMetricFamily("kubespoke_gang_pending_pods", "Pods with none", labels=labels)
        for gang in sorted({key for key, _ in counts}):
            bound.add_metric(gang, counts[gang, True])
            pending.add_metric(gang, counts[gang, False])
        return [bound, pending]

    async def _reconcile(self, *, sweep: bool) -> None:
        wanted = wanted_groups(self._pods.items.values(), self._sizes.items)
        for key in {*wanted, *(self._groups.items if sweep else ())}:
            try:
                with unless(404, 409):  # another host was quicker
                    await self._converge(key, self._groups.items.get(key), wanted.get(key))
            except ApiError as error:
                record_error(error)

    async def _converge(self, key: Key, found: Group | None, wanted: Group | None) -> None:
        namespace, name = key
        groups = f"/apis/{NATIVE_API}/namespaces/{namespace}/podgroups"
        if found is None:
            if wanted:
                about = {"name": name, "labels": OURS}
                rank = {"priority": wanted.priority, "priorityClassName": wanted.priority_class}
                await self._api.raw(
                    "POST", groups, {"metadata": about, "spec": _size(wanted) | rank}
                )
                record("group", group=f"{namespace}/{name}", min_count=wanted.min_count)
        elif not found.ours:
            return
        elif wanted is None or wanted.priority != found.priority:
            # Its priority cannot change, and its finalizer would hold it for the pods that need
            # its successor.
            free = {"metadata": {"uid": found.uid, "finalizers": None}}
            await self._api.raw("PATCH", f"{groups}/{name}", free)
            await self._api.raw("DELETE", f"{groups}/{name}", {"preconditions": {"uid": found.uid}})
        elif wanted.min_count != found.min_count:
            await self._api.raw("PATCH", f"{groups}/{name}", {"spec": _size(wanted)})


def _size(group: Group) -> Object:
    return {"schedulingPolicy": {"gang": {"minCount": group.min_count}}}
