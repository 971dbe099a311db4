"""What becomes of one pool next. It is pure, but for the clocks that it keeps between steps."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

from agent.api.autoscaler.demand import Wish, nodes_for
from infra.protocol.cluster_info import Autoscale, PoolInfo
from infra.protocol.pools import Node, Pod, PoolGroup, is_stranded
from infra.protocol.removal import BATCH
from infra.protocol.repair import State
from infra.protocol.scaling import STEP, PoolSnapshot, next_size, to_remove, to_replace
from infra.protocol.shortages import Shortage

AT_ONCE = 0.1
"""The share of a pool that one step may end. It is at least one node."""
DOUBTFUL = 0.2
"""With more than this share of its nodes unaccounted for, and more than two, a pool is left alone.
They may be busy, and the API or its etcd at fault."""

_AVAILABLE = (State.READY, State.SPARE, State.RESERVED, State.TESTING)


@dataclass(frozen=True, kw_only=True)
class Seen:
    now: float
    pool: PoolInfo
    timers: Autoscale
    group: PoolGroup
    nodes: Mapping[str, Node]
    pods: Sequence[Pod] = ()
    wishes: Sequence[Wish] = ()
    prepaid: Set[str] = frozenset()
    """Nodes of a Capacity Block that the pool has since left."""
    shortage: Shortage | None = None
    """One that still holds."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    target: int
    resize: int | None = None
    remove: Sequence[str] = ()
    decrements: int = 0
    """For so many of those, none is launched in its place."""
    shortage: Shortage | None = None
    """It begins now."""
    halted: bool = False


@dataclass
class Clocks:
    """They start anew whenever the API could not be followed."""

    appeared: dict[str, float] = field(default_factory=dict)
    found: set[str] | None = None
    """The instances that were there at first. One of them that has no Node may well be busy."""
    joined: set[str] = field(default_factory=set)
    last_busy: dict[str, float] = field(default_factory=dict)
    asks: list[tuple[float, int]] = field(default_factory=list)
    """When the pool was asked for each size that it has yet to reach."""

    def advance(self, seen: Seen, busy: Set[str]) -> None:
        ids = {each.id for each in seen.group.instances}
        self.found = ids if self.found is None else self.found & ids
        self.appeared = {id_: self.appeared.get(id_, seen.now) for id_ in ids}
        # A node that is new is not ready at first, and one with work has surely been.
        self.joined = ids & (self.joined | busy | {k for k, v in seen.nodes.items() if v.ready})
        self.last_busy = {
            id_: seen.now if id_ in busy else self.last_busy.get(id_, seen.now)
            for id_ in self.joined
        }


def decide(seen: Seen, clocks: Clocks) -> Plan:
    group, nodes, now = seen.group, seen.nodes, seen.now
    work = (pod for pod in seen.pods if not (pod.movable or is_stranded(pod, nodes)))
    clocks.advance(seen, busy := {pod.node for pod in work})
    ids, joined = clocks.appeared.keys(), clocks.joined
    late = {i for i in ids - joined if now - clocks.appeared[i] > seen.timers.launch_seconds / 2}
    strangers = (ids - joined) & (clocks.found or set())
    available = {name for name in joined if name in nodes and _is_available(nodes[name])}
    occupied = len(joined - (available - busy)) + len(strangers & late)

    most = min(group.most, seen.shortage.got if seen.shortage else group.most)
    wanted = occupied + nodes_for(seen.wishes, most - occupied, seen.pool.spares)
    target = max(group.least, min(most, wanted))
    silent = {name for name in joined if not (name in nodes and nodes[name].ready)}
    if len(silent | strangers) > max(2, DOUBTFUL * len(ids)):
        clocks.asks = []
        return Plan(target=target, halted=True)

    snapshot = PoolSnapshot(group=group, nodes=nodes, excused=joined | (strangers & late))
    if shortage := _shortage(seen, clocks, arrived=len(snapshot.excused)):
        return Plan(target=target, shortage=shortage)
    if (size := max(len(ids), target)) < group.desired:  # what has yet to launch costs nothing
        return Plan(target=target, resize=size)
    if (size := next_size(snapshot, target, STEP)) > group.desired:
        return Plan(target=target, resize=size)

    at_once = min(BATCH, max(1, int(AT_ONCE * len(ids))))
    surplus = max(0, group.desired - target)
    if stillborn := sorted(late - strangers)[:at_once]:
        return Plan(target=target, remove=stillborn, decrements=surplus)
    patience = 0 if seen.shortage else seen.timers.idle_seconds
    idle = {
        name
        for name in available - busy - seen.prepaid
        if nodes[name].state == State.READY and now - clocks.last_busy[name] >= patience
    }
    if not seen.pool.prepaid and (chosen := to_remove(snapshot, seen.pods, target, among=idle)):
        return Plan(target=target, remove=[c.id for c in chosen[:at_once]], decrements=surplus)
    if seen.shortage or seen.wishes:  # none could take its place, or work would wait for that
        return Plan(target=target)
    outdated = [each.id for each in to_replace(snapshot, seen.pods, at_once)]
    return Plan(target=target, remove=[i for i in outdated if i in available - seen.prepaid])


def _is_available(node: Node) -> bool:
    """Not in repair, and not cordoned by anyone but us."""
    ours = not node.cordoned or node.cordoned_until is not None
    return node.ready and ours and node.state in _AVAILABLE


def _shortage(seen: Seen, clocks: Clocks, arrived: int) -> Shortage | None:
    desired, timeout = seen.group.desired, seen.timers.launch_seconds
    clocks.asks = [(time, size) for time, size in clocks.asks if arrived < min(size, desired)]
    if desired > max([arrived, *(size for _, size in clocks.asks)]):
        clocks.asks.append((seen.now, desired))
    if seen.shortage or not clocks.asks or seen.now - clocks.asks[0][0] < timeout:
        return None
    clocks.asks = []
    return Shortage(asked=desired, got=arrived, until=seen.now + timeout)
