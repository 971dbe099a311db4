"""One pool's way to its goal, a step at a time. Each starts from what is really there."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from infra.aws.account import LiveAccount
from infra.errors import BadInputError, KubespokeError
from infra.plan.cluster import ClusterPlan
from infra.plan.timers import TIMERS
from infra.protocol.capacity_blocks import shown_time
from infra.protocol.pools import Pod, PoolGroup
from infra.protocol.removal import BATCH, remove
from infra.protocol.scaling import Candidate, PoolSnapshot, next_size, to_remove, to_replace
from kubespoke.operations.pools.groups import Groups
from kubespoke.operations.pools.nodes import Nodes, cluster_nodes
from kubespoke.operations.pools.pacing import State, Step
from kubespoke.operations.pools.pressure import throttling

Consent = Callable[[Sequence[Pod]], bool]


@dataclass(kw_only=True)
class Scaler:
    cluster: str
    pool: str
    groups: Groups
    connect: Callable[[], AbstractContextManager[Nodes]]
    throttling: Callable[[], str | None]
    """What shows that the API is returning 429s, if it is."""
    note: Callable[[str], None]
    step: int
    block_notice: int = 0
    _excused: frozenset[str] | None = None
    _may_end: set[str] = field(default_factory=set)
    _obstacles: list[Pod] = field(default_factory=list)
    """What only the last second check found: pods that are new, or that would not move."""

    @classmethod
    def of(
        cls,
        account: LiveAccount,
        plan: ClusterPlan,
        pool: str,
        note: Callable[[str], None],
        step: int,
    ) -> Self:
        return cls(
            cluster=plan.name,
            pool=pool,
            groups=Groups(account, plan.names),
            # Anew for each step, since a refresh may outlast any certificate.
            connect=partial(cluster_nodes, account, plan.names),
            throttling=partial(throttling, account, plan),
            note=note,
            step=step,
            block_notice=TIMERS[plan.timers].block_notice,
        )

    def towards(self, target: int, consent: Consent) -> Callable[[], Step]:
        group = self.describe()
        if not group.least <= target <= group.most:
            raise BadInputError(
                f"{self._name} takes {group.least} to {group.most} nodes until the fleet file's "
                f"bounds are deployed; run `pulumi up -s {self.cluster}` first"
            )
        if target < group.desired:
            return partial(self.shrink, target, consent)
        if target > group.desired:
            self._require_room(group, target)
        return partial(self.grow, target)

    def _require_room(self, group: PoolGroup, target: int) -> None:
        if (block := group.block) is None:
            return
        subject = f"the Capacity Block {block.id} of {self._name}"
        if block.is_ending(now := time.time(), self.block_notice):
            raise BadInputError(f"{subject} is over; name the next one in `capacity_block`")
        if not block.takes_nodes(now, self.block_notice):
            raise BadInputError(
                f"{subject} is {block.state}, and starts at {shown_time(block.start)}; "
                "the pool then fills by itself, and can be scaled or refreshed"
            )
        if target > block.instances:
            raise BadInputError(f"{subject} has {block.instances} instances; ask for no more")

    def describe(self) -> PoolGroup:
        if group := self.groups.describe(self.pool):
            return group
        raise KubespokeError(
            f"{self.cluster} has no pool {self.pool} yet; run `pulumi up -s {self.cluster}` first"
        )

    def grow(self, target: int) -> Step:
        with self.connect() as objects:
            snapshot = self._snapshot(objects)
        desired = snapshot.group.desired
        if desired > target:
            raise self._overtaken(snapshot)
        if desired == target and not snapshot.joining:
            return self._turn("done", snapshot)
        if (size := next_size(snapshot, target, self.step)) == desired:
            return self._awaiting(snapshot)
        if throttling := self.throttling():
            return self._turn("stalled", snapshot, f"paused: {throttling}")
        self.groups.resize(snapshot.group, size)
        self.note(f"{self._name}: {desired} -> {size} nodes")
        return self._turn("waiting", snapshot)

    def shrink(self, target: int, consent: Consent) -> Step:
        with self.connect() as objects:
            snapshot = self._snapshot(objects)
            group = snapshot.group
            if group.desired < target:
                raise self._overtaken(snapshot)
            if (size := max(len(group.instances), target)) < group.desired:
                self.groups.resize(group, size)  # nodes that have yet to launch cost nothing
                return self._turn("acted", snapshot)
            if not (surplus := to_remove(snapshot, self._pods(objects), target)):
                return self._turn("done", snapshot)
            free = [each for each in surplus if {pod.uid for pod in each.work} <= self._may_end]
            if free:
                return self._remove(objects, snapshot, free, decrements=group.desired - target)
        # Asked with nothing cordoned, so that no node waits on a person.
        doomed = [pod for each in surplus for pod in each.work]
        if not consent(doomed):
            raise KubespokeError(
                f"{self._name} stays at {group.desired} nodes, since the rest run pods; "
                "wait for them, or give --yes to end them"
            )
        self._may_end |= {pod.uid for pod in doomed}
        return self._turn("acted", snapshot)

    def refresh(self) -> Step:
        with self.connect() as objects:
            snapshot = self._snapshot(objects)
            pods = self._pods(objects) if snapshot.outdated else []
            if idle := to_replace(snapshot, pods, self.step):
                self._require_room(snapshot.group, 1)  # or none would take their place
                if throttling := self.throttling():
                    return self._turn("stalled", snapshot, f"paused: {throttling}")
                if len(snapshot.nodes) == 1 and len(objects.nodes()) == 1:
                    # Add-ons have nowhere to move, so their budgets would hold it for ever.
                    self._may_end |= {pod.uid for pod in pods if pod.movable}
                return self._remove(objects, snapshot, idle, decrements=0)
        if snapshot.joining:
            return self._awaiting(snapshot)
        self._obstacles = []  # a disruption budget may allow later what it forbade
        if snapshot.outdated:
            return self._turn(
                "busy", snapshot, f"{len(snapshot.outdated)} out of date still run pods"
            )
        return self._turn("done", snapshot)

    def _snapshot(self, objects: Nodes) -> PoolSnapshot:
        nodes = objects.nodes(self.pool)
        for node in nodes.values():
            if node.cordoned_until is not None and node.cordoned_until < time.time():
                objects.uncordon(node.name)
        if self._excused is None:
            self._excused = frozenset(nodes)
        return PoolSnapshot(group=self.describe(), nodes=nodes, excused=self._excused)

    def _pods(self, objects: Nodes) -> list[Pod]:
        known = {pod.uid: replace(pod, movable=False) for pod in self._obstacles}
        return list(({pod.uid: pod for pod in objects.pods()} | known).values())

    def _remove(
        self, objects: Nodes, snapshot: PoolSnapshot, chosen: Sequence[Candidate], decrements: int
    ) -> Step:
        ended: list[str] = []

        def terminate(instance: str) -> None:
            self.groups.terminate(instance, decrement=len(ended) < decrements)
            ended.append(instance)
            self.note(f"{self._name}: terminated {instance}")

        batch = [each.id for each in chosen[:BATCH]]
        found = remove(objects, batch, snapshot.nodes, self._may_end, terminate)
        self._obstacles = [pod for pod in self._obstacles if pod.node not in batch] + found
        for node, pod in {pod.node: pod for pod in found}.items():
            self.note(f"{self._name}: kept {node}, which runs {pod.namespace}/{pod.name}")
        return self._turn("acted" if ended else "waiting", snapshot)

    def _awaiting(self, snapshot: PoolSnapshot) -> Step:
        short = len(snapshot.group.instances) < snapshot.group.desired
        failure = short and self.groups.launch_failure(snapshot.group.name)
        why = f"cannot launch: {failure}" if failure else f"{snapshot.joining} joining"
        return self._turn("stalled", snapshot, why)

    def _overtaken(self, snapshot: PoolSnapshot) -> KubespokeError:
        return KubespokeError(
            f"someone else has resized {self._name} to {snapshot.group.desired} nodes; "
            "agree on a size, and run this again"
        )

    def _turn(self, state: State, snapshot: PoolSnapshot, why: str = "") -> Step:
        counts = f"{self._name}: {snapshot.ready} of {snapshot.group.desired} nodes ready"
        return Step(state, f"{counts}, {why}" if why else counts, snapshot.ready)

    @property
    def _name(self) -> str:
        return f"{self.cluster}/{self.pool}"
