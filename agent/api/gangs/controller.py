"""Keeps a native PodGroup for each gang that has a PodGroup of Coscheduling's kind.

It runs on every API host with no election. A group that is missing for a moment only makes its
pods wait, so hosts that disagree for that long do no harm.
"""

import asyncio
import itertools
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric

from agent.api.gangs.decision import (
    OURS,
    Group,
    Key,
    Pod,
    count_pods,
    first_min_count,
    wanted_groups,
)
from agent.daemon import record
from agent.kubernetes import ApiError, ClusterApi, Copies, record_error, unless
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL, NATIVE_API
from infra.protocol.objects import Object
from infra.protocol.pools import UNFINISHED

TICK_SECONDS = 0.25
SWEEP_TICKS = 40
"""This often, what failed is tried again and unused groups are deleted."""
PODS_A_SECOND = 10_000
"""A step reads every pod, so with thousands it rests for longer."""

_LIVE_PODS = {"labelSelector": GANG_LABEL, "fieldSelector": UNFINISHED}


class Controller:
    def __init__(self, api: ClusterApi) -> None:
        self._api, self._changed = api, set[str]()
        self._pods = Copies(Pod.read, self._changed.add, key="uid")
        self._groups = Copies(_group, self._changed.add, key="uid")
        self._sizes = Copies(_min_member, self._changed.add, key="uid")

    async def run(self) -> None:
        watches: tuple[tuple[str, dict[str, str], Copies[Any]], ...] = (
            ("/api/v1/pods", _LIVE_PODS, self._pods),
            (f"/apis/{NATIVE_API}/podgroups", {}, self._groups),
            (f"/apis/{COSCHEDULING_API}/podgroups", {}, self._sizes),
        )
        async with asyncio.TaskGroup() as tasks:
            for path, selectors, copies in watches:
                tasks.create_task(self._api.follow(path, selectors, copies, record_error))
            while not all(copies.listed for *_, copies in watches):
                await asyncio.sleep(TICK_SECONDS)
            for tick in itertools.count():
                if (sweep := tick % SWEEP_TICKS == 0) or self._changed:
                    self._changed.clear()
                    await self._reconcile(sweep=sweep)
                await asyncio.sleep(TICK_SECONDS + len(self._pods.items) / PODS_A_SECOND)

    async def metrics(self) -> list[Metric]:
        counts = count_pods(self._pods.items.values(), dict(self._groups.items.values()))
        labels = ["namespace", "gang"]
        bound = GaugeMetricFamily("kubespoke_gang_bound_pods", "Pods with a node", labels=labels)
        pending = GaugeMetricFamily("kubespoke_gang_pending_pods", "Pods with none", labels=labels)
        for gang in sorted({key for key, _ in counts}):
            bound.add_metric(gang, counts[gang, True])
            pending.add_metric(gang, counts[gang, False])
        return [bound, pending]

    async def _reconcile(self, *, sweep: bool) -> None:
        wanted = wanted_groups(self._pods.items.values(), dict(self._sizes.items.values()))
        groups = dict(self._groups.items.values())
        for key in {*wanted, *(groups if sweep else ())}:
            try:
                with unless(404, 409):  # another host was quicker
                    await self._converge(key, groups.get(key), wanted.get(key))
            except ApiError as error:
                record_error(error)

    async def _converge(self, key: Key, found: Group | None, wanted: Group | None) -> None:
        namespace, name = key
        groups = f"/apis/{NATIVE_API}/namespaces/{namespace}/podgroups"
        if found is None:
            pods = sum((pod.namespace, pod.group) == key for pod in self._pods.items.values())
            if wanted and (first := first_min_count(wanted, pods)):
                about = {"name": name, "labels": OURS}
                rank = {"priority": wanted.priority, "priorityClassName": wanted.priority_class}
                await self._api.raw(
                    "POST", groups, {"metadata": about, "spec": _size(first) | rank}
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
            await self._api.raw("PATCH", f"{groups}/{name}", {"spec": _size(wanted.min_count)})


def _key(group: Object) -> Key:
    return group["metadata"]["namespace"], group["metadata"]["name"]


def _group(native: Object) -> tuple[Key, Group]:
    return _key(native), Group.read(native)


def _min_member(group: Object) -> tuple[Key, int]:
    return _key(group), int(group["spec"]["minMember"])


def _size(min_count: int) -> Object:
    return {"schedulingPolicy": {"gang": {"minCount": min_count}}}
