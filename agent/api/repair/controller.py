"""Follows Nodes, pods and jobs, writes each node's state, and does what that state calls for.

A state is written before it is acted on, with the version of the Node that it was decided on. So
an API host that has lost the Lease, or whose watch lags, can end no node.
"""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from agent.api.attempts import Attempts
from agent.api.cluster_info import PublishedInfo
from agent.api.jobs.controller import JOBS, STATEFUL_SETS, read_job
from agent.api.jobs.occupancy import OTHER_PODS
from agent.api.repair.decision import IN_REPAIR, NOT_READY, Scene, Timers, decide, shared_faults
from agent.api.repair.history import History
from agent.api.repair.instances import OFF, Instances
from agent.api.repair.seen import Node, Pod
from agent.api.repair.spares import allot, images_of, nodes_missing
from agent.api.repair.usage import count_gpus
from agent.daemon import record
from agent.kubernetes import (
    NODES,
    ClusterApi,
    Copies,
    named,
    side_by_side,
    unless,
)
from agent.metrics import Gauges
from infra.errors import KubespokeError
from infra.keys.joining import INSTANCE_ID
from infra.protocol.config_maps import CONFIG_MAPS
from infra.protocol.jobs import Job
from infra.protocol.objects import Object
from infra.protocol.pools import NO_DAEMONSETS
from infra.protocol.repair import (
    IN_SERVICE,
    POLICIES,
    Policy,
    Record,
    State,
    reservation,
)

TICK_SECONDS = 1
RETRY_SECONDS = 5
REST = 20
"""With nothing urgent, it rests this many times as long as a step takes."""
_PODS = OTHER_PODS | {"labelSelector": NO_DAEMONSETS}  # with jobs' own
USAGE_SECONDS = 5
GAUGES = Gauges(
    nodes=("pool", "state"),
    node_faults=("pool", "reason"),
    repair_halted=("pool", "reason"),
    spares_missing=("pool",),
    job_nodes_missing=("namespace", "name"),
    gpus=("pool", "state"),
    gpus_used=("pool", "team", "user", "namespace", "name"),
)

Counts = Counter[tuple[str, ...]]


class Controller:
    """It lasts for as long as this host has the Lease, and its clocks with it."""

    def __init__(
        self, api: ClusterApi, instances: Instances, attempts: Attempts, timers: Timers
    ) -> None:
        self._api, self._instances, self._attempts, self._timers = api, instances, attempts, timers
        self._changed, self._due = asyncio.Event(), asyncio.Event()
        self._nodes = Copies(Node.read, self._on_node)
        self._pods = Copies(Pod.read, self._on_pod, key="uid")
        self._jobs = Copies(read_job, self._wake, key="uid")
        self._policies = Copies(_policies, self._wake)
        self._history = History(api)
        self._calm_since = time.time()
        self._unready_since: dict[str, float] = {}
        self._ended: Mapping[str, str] = {}
        self._ordered: set[tuple[str, float]] = set()
        self._info = PublishedInfo(self._wake)
        self._usage = Counts()
        self._jobs_lack_nodes = False

    async def run(self, interval: float) -> None:
        while not await self._attempts.of("history", self._history.load):
            await asyncio.sleep(RETRY_SECONDS)
        watches: tuple[tuple[str, dict[str, str], Copies[Any]], ...] = (
            (NODES, {}, self._nodes),
            ("/api/v1/pods", _PODS, self._pods),
            (STATEFUL_SETS, JOBS, self._jobs),
            (CONFIG_MAPS, named(POLICIES), self._policies),
        )
        async with asyncio.TaskGroup() as tasks:
            for path, selectors, copies in watches:
                tasks.create_task(self._api.follow(path, selectors, copies, copies.doubt))
            tasks.create_task(self._info.follow(self._api))
            tasks.create_task(self._count_usage())
            tasks.create_task(self._ask_ec2(interval))
            tasks.create_task(self._act())
            cost = 0.0
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), max(TICK_SECONDS, REST * cost))
                self._changed.clear()
                began = time.process_time()
                if all(copies.listed for *_, copies in watches):
                    await self._attempts.of("nodes", self._step)
                else:
                    self._calm_since = time.time()
                # A step reads every node, so in a large cluster it must not run without a rest.
                await asyncio.sleep(cost := min(time.process_time() - began, TICK_SECONDS))

    def _wake(self, _: str) -> None:
        self._changed.set()

    def _on_node(self, name: str) -> None:
        """Thousands of healthy nodes report all the time, and that can wait for the next tick."""
        node = self._nodes.items.get(name)
        if self._jobs_lack_nodes or not (node and node.is_well):
            self._changed.set()

    def _on_pod(self, uid: str) -> None:
        """So can the pods of a job that starts, unless they take a node that another waits for."""
        pod = self._pods.items.get(uid)
        if self._jobs_lack_nodes or not pod or pod.deadline:
            self._changed.set()

    async def _step(self) -> None:
        scene, counts = self._scene(), Counts()
        pools = defaultdict[str, list[Node]](list)
        for node in self._nodes.items.values():
            pools[node.pool].append(node)
        everywhere = shared_faults(self._nodes.items.values(), scene, None)
        changes: list[tuple[Node, Record, Object]] = []
        policies = self._policies.items.get(POLICIES, {})
        for pool in pools.keys() - {""} | policies.keys():
            nodes, policy = pools[pool], policies.get(pool, Policy())
            shared = everywhere | shared_faults(nodes, scene, pool)
            if NOT_READY in shared:  # or the last nodes to come back would be blamed at once
                self._unready_since |= {node.name: scene.now for node in nodes if not node.ready}
            records = decide(nodes, policy, scene, shared)
            jobs = [job for job in self._jobs.items.values() if job.pool == pool]
            needs = _needs(jobs, scene, counts)
            records |= allot(nodes, records, needs, policy, scene, images_of(jobs))
            _count(counts, pool, nodes, records, policy, shared, scene)
            changes += [
                (n, records[n.name], p) for n in nodes if (p := n.patch_to(records[n.name]))
            ]
        self._jobs_lack_nodes = any(key[0] == "job_nodes_missing" for key in counts)
        GAUGES.values = {**counts, **self._usage}
        await side_by_side(self._write(*change, scene) for change in changes)
        self._due.set()

    def _scene(self) -> Scene:
        now, pods = time.time(), defaultdict[str, list[Pod]](list)
        for pod in self._pods.items.values():
            pods[pod.node].append(pod)
        unready = (node.name for node in self._nodes.items.values() if not node.ready)
        self._unready_since = {name: self._unready_since.get(name, now) for name in unready}
        return Scene(
            now=now,
            timers=self._timers,
            calm_since=self._calm_since,
            pods=pods,
            unready_since=self._unready_since,
            ended=self._ended,
            history=self._history.events,
        )

    async def _write(self, node: Node, wanted: Record, patch: Object, scene: Scene) -> None:
        with unless(404, 409):  # its change is on the way here
            written = await self._api.call("PATCH", f"{NODES}/{node.name}", patch)
            # Or the next step might not count it, and start one repair too many.
            if self._nodes.items.get(node.name) is node:
                self._nodes.change(written, gone=False)
            had_work = bool(scene.work_on(node))
            if event := self._history.note(node, wanted, scene.now, had_work=had_work):
                record("node", **vars(event))

    async def _count_usage(self) -> None:
        """Here, since this controller alone knows every node's state and every pod."""
        owners: dict[str, str] = {}
        while True:
            nodes, pods = self._nodes.items, self._pods.items.values()
            # A deleted job's pods hold their GPUs for its grace period.
            owners = {pod.job: owners[pod.job] for pod in pods if pod.job and pod.job in owners}
            owners |= {uid: job.owner for uid, job in self._jobs.items.items()}
            self._usage = count_gpus(self._info.now, nodes, pods, owners)
            await asyncio.sleep(USAGE_SECONDS)

    async def _ask_ec2(self, interval: float) -> None:
        async def ask() -> None:
            if any(map(INSTANCE_ID.fullmatch, self._nodes.items)):
                before, self._ended = self._ended, await asyncio.to_thread(self._instances.ended)
                if self._ended != before:
                    self._changed.set()

        while True:
            await self._attempts.of("ec2", ask)
            await asyncio.sleep(interval)

    async def _act(self) -> None:
        """Apart from the steps, so that a slow AWS holds up no job."""
        while True:
            await self._due.wait()
            self._due.clear()
            await self._attempts.of("history", self._history.save)
            await self._attempts.of("pods", self._end_pods)
            await self._attempts.of("instances", self._order)
            await asyncio.sleep(TICK_SECONDS / 4)

    async def _end_pods(self) -> None:
        nodes = self._nodes.items.values()
        emptied = {node.name for node in nodes if node.record.state in IN_REPAIR}
        off = {name for name, state in self._ended.items() if state in OFF}
        graces: dict[Pod, int | None] = {}
        for pod in self._pods.items.values():
            # A job's pod only once its controller has seen why, or the job would pay a retry.
            if pod.node in off and (pod.deadline or not pod.job):
                graces[pod] = 0
            elif pod.node in emptied and not (pod.job or pod.deadline):
                graces[pod] = None
        await side_by_side(
            self._api.delete_pod(pod.namespace, pod.name, pod.uid, grace)
            for pod, grace in graces.items()
        )

    async def _order(self) -> None:
        orders = {State.REBOOTING: self._instances.reboot, State.REPLACING: self._instances.replace}
        due = {
            (node.name, node.record.since): partial(orders[node.record.state], node.name)
            for node in self._nodes.items.values()
            if node.record.state in orders and INSTANCE_ID.fullmatch(node.name)
        }
        self._ordered &= due.keys()
        failures = []
        for key in due.keys() - self._ordered:
            try:
                await asyncio.to_thread(due[key])
                self._ordered.add(key)
            except (BotoCoreError, ClientError) as error:
                failures.append(f"cannot repair {key[0]}: {error}")
        if failures:
            await asyncio.sleep(RETRY_SECONDS)
            raise KubespokeError(min(failures))


def _needs(jobs: Sequence[Job], scene: Scene, counts: Counts) -> dict[str, int]:
    needs = {}
    for job in sorted(jobs, key=lambda job: job.status.since):
        if missing := nodes_missing(job, scene):
            needs[reservation(job.namespace, job.name)] = missing
            counts["job_nodes_missing", job.namespace, job.name] = missing
    return needs


def _count(
    counts: Counts,
    pool: str,
    nodes: Sequence[Node],
    records: Mapping[str, Record],
    policy: Policy,
    shared: set[str],
    scene: Scene,
) -> None:
    counts.update(("nodes", pool, str(record.state)) for record in records.values())
    faults = [r.fault.reason for r in records.values() if r.fault and r.state != State.GONE]
    counts.update(("node_faults", pool, reason) for reason in faults)
    # Of a shared fault, only while some node has it now.
    unready = (
        NOT_READY
        for node in nodes
        if scene.is_dark(node) and records[node.name].state in IN_SERVICE
    )
    waiting = (r.fault.reason for r in records.values() if r.fault and r.state == State.FAULTY)
    counts.update(("repair_halted", pool, each) for each in (*unready, *waiting) if each in shared)
    wanted = policy.spares if nodes else 0
    counts["spares_missing", pool] = wanted - counts["nodes", pool, State.SPARE]


def _policies(config_map: Object) -> dict[str, Policy]:
    try:
        return {pool: Policy.read(text) for pool, text in config_map.get("data", {}).items()}
    except (KubespokeError, ValueError, LookupError, TypeError) as error:
        record("unreadable", name=POLICIES, why=str(error))
        return dict.fromkeys(config_map["data"], Policy(automatic=False))
