"""How far to grow, and which nodes to end, for `kubespoke scale` and the autoscaler. It is pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from infra.protocol.pools import Instance, Node, Pod, PoolGroup, is_stranded, outdated

STEP = 100
"""How many nodes may be joining at a time."""
RECENT_SECONDS = 30
STRAY = 10
"""So many 429s in that time are no overload: a refused eviction is one, too."""


@dataclass(frozen=True, kw_only=True)
class PoolSnapshot:
    group: PoolGroup
    nodes: Mapping[str, Node]
    excused: Set[str] = frozenset()
    """Nodes that had joined before we began. One that has broken since holds up nothing."""

    def is_ready(self, instance: Instance) -> bool:
        return instance.id in self.nodes and self.nodes[instance.id].ready

    @property
    def ready(self) -> int:
        return sum(map(self.is_ready, self.group.instances))

    @property
    def outdated(self) -> list[Instance]:
        """A successor that lags too is left alone, or a stuck upgrade would churn the pool."""
        return outdated(self.group, {k: v for k, v in self.nodes.items() if k in self.excused})

    @property
    def proven(self) -> bool:
        """The group's current launch template has made a working node."""
        return any(each.current and self.is_ready(each) for each in self.group.instances)

    @property
    def joining(self) -> int:
        """Nodes that are asked for and not yet ready, whether launched or not."""
        excused = self.excused if self.proven else ()
        arrived = sum(
            self.is_ready(each) or each.id in excused or not each.current
            for each in self.group.instances
        )
        return max(self.group.desired - arrived, 0)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    id: str
    work: tuple[Pod, ...]
    """The pods that would end with it."""


def next_size(pool: PoolSnapshot, target: int, step: int) -> int:
    """At most `step` nodes join at a time, so a pool whose nodes cannot join stops growing."""
    return min(target, pool.group.desired + max(step - pool.joining, 0))


def to_remove(
    pool: PoolSnapshot, pods: Iterable[Pod], target: int, among: Set[str] | None = None
) -> list[Candidate]:
    """The pool's surplus, cheapest first."""
    surplus = max(len(pool.group.instances) - target, 0)
    instances = (each for each in pool.group.instances if among is None or each.id in among)
    return _cheapest_first(pool, instances, pods)[:surplus]


def to_replace(pool: PoolSnapshot, pods: Iterable[Pod], step: int) -> list[Candidate]:
    """Idle nodes that are out of date. A launch template that may be broken costs just one."""
    room = max((step if pool.proven else 1) - pool.joining, 0)
    return [each for each in _cheapest_first(pool, pool.outdated, pods) if not each.work][:room]


def _cheapest_first(
    pool: PoolSnapshot, instances: Iterable[Instance], pods: Iterable[Pod]
) -> list[Candidate]:
    work, hosting = defaultdict[str, list[Pod]](list), set[str]()
    for pod in pods:
        if pod.movable:
            hosting.add(pod.node)
        elif not is_stranded(pod, pool.nodes):
            work[pod.node].append(pod)

    def cost(each: Instance) -> tuple[int, bool, bool, bool, bool]:
        node = pool.nodes.get(each.id)
        usable = node is not None and node.ready and not node.cordoned
        return len(work[each.id]), usable, node is not None, each.current, each.id in hosting

    ranked = sorted(instances, key=cost)
    return [Candidate(id=each.id, work=tuple(work[each.id])) for each in ranked]
