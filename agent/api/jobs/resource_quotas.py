"""Lets gangs through a ResourceQuota whole, and in turn.

Kubernetes charges a quota pod by pod, so two gangs could each hold a part of it for ever. A gang
that its quota stops short is held: it loses its pods, and the API refuses it new ones until there
is room for all.
"""

import asyncio
import itertools
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal

from agent.api.gangs.decision import OURS
from agent.api.jobs.actions import stateful_sets
from agent.daemon import record
from agent.kubernetes import (
    METADATA,
    ApiError,
    ClusterApi,
    Copies,
    record_error,
    side_by_side,
    unless,
)
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL, HELD_LABEL, NATIVE_API, min_count
from infra.protocol.objects import Object, controller_of, quantity, requests_of, total_of

STEP_SECONDS = 2
SWEEP_STEPS = 5
CLAIM_SECONDS = 70
"""For so long, room is kept for a gang that was let go. A Job tries again within a minute."""
_NEEDS = "kubespoke.io/needs"
_RETRIED = "kubespoke.io/retried"
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"

Amounts = Mapping[str, Decimal]
"""By a quota's name, a space, and one of its keys."""


@dataclass(frozen=True, kw_only=True)
class Gang:
    name: str
    size: int
    path: str = ""
    version: str = ""
    """Both of its PodGroup."""
    created: str = ""
    priority: int = 0
    held: bool = False
    released: float = 0
    """When, unless it has got its pods since."""
    needs: Amounts
    """Of one pod."""
    pods: Sequence[Object] = ()
    """Their metadata. None has a node."""

    def fits(self, room: Amounts, count: int) -> bool:
        return all(count * self.needs[key] <= room[key] for key in self.needs.keys() & room.keys())


def to_release(gangs: Sequence[Gang], hard: Amounts, room: Amounts, now: float) -> Iterator[Gang]:
    """In order, so that small gangs starve no large one. One that can never fit is passed over."""

    def without(gang: Gang) -> Amounts:
        return {
            key: room[key] - (gang.size - len(gang.pods)) * gang.needs.get(key, 0) for key in room
        }

    for gang in gangs:
        if not gang.held and now - gang.released < CLAIM_SECONDS:
            room = without(gang)
    for gang in sorted(gangs, key=lambda gang: (-gang.priority, gang.created, gang.name)):
        if gang.held and gang.fits(room, gang.size):
            room = without(gang)
            yield gang
        elif gang.held and gang.fits(hard, gang.size):
            return


def charges(pod: Object, quota: Object) -> Amounts:
    """What a quota counts of a pod."""
    if not _applies(quota["spec"], pod["spec"]):
        return {}
    requests = total_of(requests_of(pod["spec"]))
    limits = (each.get("resources", {}).get("limits", {}) for each in pod["spec"]["containers"])
    limited = total_of(pair for each in limits for pair in each.items())
    counted = (
        requests
        | {"count/pods": Decimal(1)}
        | {f"requests.{name}": amount for name, amount in requests.items()}
        | {f"limits.{name}": amount for name, amount in limited.items()}
    )
    keys = counted.keys() & quota["spec"].get("hard", {}).keys()
    return {f"{quota['metadata']['name']} {key}": counted[key] for key in keys}


def _applies(quota: Object, pod: Object) -> bool:
    ends = "activeDeadlineSeconds" in pod
    asks = not {"cpu", "memory"}.isdisjoint(dict(requests_of(pod)))
    priority = pod.get("priorityClassName")
    true = {"Terminating": ends, "NotTerminating": not ends}
    true |= {"BestEffort": not asks, "NotBestEffort": asks, "PriorityClass": bool(priority)}
    scopes = [{"scopeName": name, "operator": "Exists"} for name in quota.get("scopes", ())]
    return all(
        (priority in each["values"] if "values" in each else true.get(each["scopeName"], False))
        == (each["operator"] in ("In", "Exists"))
        for each in (*scopes, *quota.get("scopeSelector", {}).get("matchExpressions", ()))
    )


class ResourceQuotas:
    """Every API host runs it. Where there is no quota, it costs one idle watch."""

    def __init__(self, api: ClusterApi) -> None:
        self._api = api
        self._quotas = Copies[Object](self._note, lambda _: None, key="uid")
        self._changed, self._holding = set[str](), set[str]()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            path = "/api/v1/resourcequotas"
            tasks.create_task(self._api.follow(path, {}, self._quotas, record_error))
            for step in itertools.count():
                await asyncio.sleep(STEP_SECONDS)
                due = self._changed | (self._holding if step % SWEEP_STEPS == 0 else set())
                self._changed.clear()
                for namespace in due:
                    try:
                        await self._step(namespace)
                    except ApiError as error:
                        record_error(error)
                        self._changed.add(namespace)

    def _note(self, quota: Object) -> Object:
        self._changed.add(quota["metadata"]["namespace"])
        return quota

    async def _step(self, namespace: str) -> None:
        quotas = [q for q in self._quotas.items.values() if q["metadata"]["namespace"] == namespace]
        hard, used = (_amounts(quotas, field) for field in ("hard", "used"))
        room = {key: hard[key] - used.get(key, 0) for key in hard}
        listed, _ = await self._api.read_all(stateful_sets(namespace), {})
        sets = {
            each["spec"]["template"]["metadata"]["labels"].get(GANG_LABEL): each for each in listed
        }
        sets.pop(None, None)
        full = {k for k, v in sets.items() if v["status"]["replicas"] >= v["spec"]["replicas"]}
        gangs = await self._gangs(namespace, quotas, full)
        stuck = [gang for gang in gangs if gang.pods and (gang.held or not gang.fits(room, 1))]
        held = [gang for gang in gangs if gang.held]
        for gang in stuck:
            await self._hold(namespace, gang)
        # Otherwise the quotas have yet to show the room that those have made.
        for gang in () if stuck else to_release(gangs, hard, room, time.time()):
            await self._mark(replace(gang, held=False, released=time.time()))
            record("released", gang=f"{namespace}/{gang.name}")
            self._changed.add(namespace)  # to wake its owner once every API server knows
        for name in sets.keys() - full - {gang.name for gang in (*held, *stuck)}:
            await self._wake(sets[name]["metadata"])
        (self._holding.add if held or stuck else self._holding.discard)(namespace)

    async def _gangs(self, namespace: str, quotas: Sequence[Object], full: Set[str]) -> list[Gang]:
        """Those that are held or just let go, and those with some of their pods and no node.

        The StatefulSets of those in `full` lack no pod, as after a job's end.
        """
        pods_path, waiting = f"/api/v1/namespaces/{namespace}/pods", defaultdict(list)
        query = {
            "labelSelector": GANG_LABEL,
            "fieldSelector": "spec.nodeName=,status.phase=Pending",
        }
        for pod in (await self._api.get(pods_path, query, accept=METADATA))["items"] or ():
            # Nobody would make a pod again that has no controller.
            if controller_of(pod) and "deletionTimestamp" not in pod["metadata"]:
                waiting[pod["metadata"]["labels"][GANG_LABEL]].append(pod["metadata"])
        gangs = []
        for gang in await self._groups(namespace):
            pods = waiting[gang.name]
            started = (pods or gang.released) and await self._has_nodes(pods_path, gang)
            if gang.released and (started or gang.name in full or len(pods) >= gang.size):
                await self._mark(replace(gang, released=0))
            elif gang.held or gang.released:
                gangs.append(replace(gang, pods=pods))
            elif 0 < len(pods) < gang.size and not started:
                pod = await self._api.call("GET", f"{pods_path}/{pods[0]['name']}")
                needs = {k: v for quota in quotas for k, v in charges(pod, quota).items()}
                priority = pod["spec"].get("priority", 0)
                gangs.append(replace(gang, pods=pods, needs=needs, priority=priority))
        return gangs

    async def _groups(self, namespace: str) -> list[Gang]:
        gangs = []
        for api in (COSCHEDULING_API, NATIVE_API):
            with unless(404):
                groups, _ = await self._api.read_all(
                    path := f"/apis/{api}/namespaces/{namespace}/podgroups", {}
                )
                own = (
                    g for g in groups if not OURS.items() <= g["metadata"].get("labels", {}).items()
                )
                gangs += [_gang(group, path) for group in own]
        return gangs

    async def _has_nodes(self, pods_path: str, gang: Gang) -> bool:
        bound = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
        query = {"labelSelector": f"{GANG_LABEL}={gang.name}", "fieldSelector": bound, "limit": "1"}
        return bool((await self._api.get(pods_path, query, accept=METADATA))["items"])

    async def _hold(self, namespace: str, gang: Gang) -> None:
        async def delete(pod: Object) -> None:
            path = f"/api/v1/namespaces/{namespace}/pods/{pod['name']}"
            with unless(404, 409):
                if _JOB_TRACKING in pod.get("finalizers", ()):  # or its Job would count a failure
                    kept = [each for each in pod["finalizers"] if each != _JOB_TRACKING]
                    patch = {"metadata": {"uid": pod["uid"], "finalizers": kept}}
                    pod = (await self._api.call("PATCH", path, patch))["metadata"]
                # By its version, so that one which has got a node meanwhile stays.
                unchanged = {"preconditions": {"resourceVersion": pod["resourceVersion"]}}
                await self._api.raw("DELETE", path, unchanged)

        if not gang.held:
            await self._mark(replace(gang, held=True, released=0))
            record("held", gang=f"{namespace}/{gang.name}", pods=len(gang.pods), of=gang.size)
        await side_by_side(map(delete, gang.pods))
        self._changed.add(namespace)

    async def _mark(self, gang: Gang) -> None:
        needs = {key: str(amount) for key, amount in gang.needs.items()}
        stored = json.dumps({"priority": gang.priority, "released": gang.released, "pod": needs})
        about = {
            "resourceVersion": gang.version,  # or two API hosts could each let another gang go
            "labels": {HELD_LABEL: "true" if gang.held else None},
            "annotations": {_NEEDS: stored if gang.held or gang.released else None},
        }
        await self._api.raw("PATCH", gang.path, {"metadata": about})

    async def _wake(self, stateful_set: Object) -> None:
        """One that was refused often may sleep for 16 minutes, unless it is changed."""
        path = f"{stateful_sets(stateful_set['namespace'])}/{stateful_set['name']}"
        patch = {"metadata": {"annotations": {_RETRIED: f"{time.time():.0f}"}}}
        await self._api.raw("PATCH", path, patch)


def _amounts(quotas: Sequence[Object], field: str) -> Amounts:
    return {
        f"{quota['metadata']['name']} {key}": quantity(amount)
        for quota in quotas
        for key, amount in quota.get("status", {}).get(field, {}).items()
    }


def _gang(group: Object, collection: str) -> Gang:
    about = group["metadata"]
    gang = Gang(
        name=about["name"],
        size=group["spec"].get("minMember") or min_count(group),
        path=f"{collection}/{about['name']}",
        version=about["resourceVersion"],
        created=about["creationTimestamp"],
        held=HELD_LABEL in about.get("labels", {}),
        needs={},
    )
    # Its team can write anything there.
    with suppress(ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        stored = json.loads(about["annotations"][_NEEDS])
        needs = {key: quantity(amount) for key, amount in stored["pod"].items()}
        released = float(stored["released"])
        gang = replace(gang, needs=needs, priority=int(stored["priority"]), released=released)
    return gang
