"""How many nodes the pods that lack one would take. It is pure.

A pod that waits for Kueue has a scheduling gate, or does not exist yet. So all of these pods are
admitted work.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from math import ceil
from typing import Self

from infra.protocol.cluster_info import PoolInfo
from infra.protocol.gangs import GANG_LABEL, JOB_LABEL
from infra.protocol.objects import GPU, REQUIRED, Object, is_tolerated, requests_of, total_of

SETTLE_SECONDS = 3
"""A gang whose pods are still being made is not counted yet."""
_ALLOCATABLE = Decimal("0.9")
"""About what the system and DaemonSets leave of a node's CPUs and memory."""

Gang = tuple[str, str]
"""A namespace and a name."""


@dataclass(frozen=True, kw_only=True)
class Pending:
    """A pod that has no node."""

    gang: Gang | None = None
    created: float = 0
    priority: int = 0
    whole_node: bool = False
    requests: Mapping[str, Decimal] = field(default_factory=dict)
    selector: Mapping[str, str] = field(default_factory=dict)
    terms: Sequence[Object] = ()
    tolerations: Sequence[Object] = ()

    @classmethod
    def read(cls, pod: Object) -> Self | None:
        about, spec, gang = pod["metadata"], pod["spec"], gang_of(pod)
        refused = any(
            c.get("reason") == "Unschedulable" for c in pod["status"].get("conditions", ())
        )
        # Of a large gang's pods, the scheduler takes minutes to say so.
        if spec.get("schedulingGates") or "deletionTimestamp" in about or not (gang or refused):
            return None
        required = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED, {})
        return cls(
            gang=gang,
            created=datetime.fromisoformat(about["creationTimestamp"]).timestamp(),
            priority=spec.get("priority", 0),
            whole_node=JOB_LABEL in about.get("labels", {}),
            requests=total_of(requests_of(spec)),
            selector=spec.get("nodeSelector", {}),
            terms=required.get("nodeSelectorTerms", ()),
            tolerations=spec.get("tolerations", ()),
        )

    def share_of(self, pool: PoolInfo) -> Fraction | None:
        """How much of one of its nodes it takes. None if it could not run there."""
        labels = {"kubernetes.io/os": "linux", **pool.labels}
        if not all(is_tolerated(taint, self.tolerations) for taint in pool.taints):
            return None
        if not self.selector.items() <= labels.items():
            return None
        if self.terms and not any(_may_match(term, labels) for term in self.terms):
            return None
        if self.requests.get(GPU) and not pool.gpu:
            return None
        # No GPU node is launched for a pod that asks neither for a GPU nor for the pool.
        if pool.gpu and not (self.requests.get(GPU) or self.selector.keys() & pool.labels.keys()):
            return None
        sizes = {GPU: Decimal(pool.gpus), "pods": Decimal(pool.max_pods)}
        sizes |= {"cpu": Decimal(pool.vcpus), "memory": Decimal(pool.memory_mib << 20)}
        asked = {
            name: amount for name, amount in self.requests.items() if amount and sizes.get(name)
        }
        if any(amount > sizes[name] for name, amount in asked.items()):
            return None
        sizes |= {name: sizes[name] * _ALLOCATABLE for name in ("cpu", "memory")}
        to_a_node = min((int(sizes[name] // amount) for name, amount in asked.items()), default=1)
        return Fraction(1, 1 if self.whole_node else max(1, to_a_node))


def gang_of(pod: Object) -> Gang | None:
    name = pod["metadata"].get("labels", {}).get(GANG_LABEL)
    return (pod["metadata"]["namespace"], name) if name else None


@dataclass(frozen=True, kw_only=True)
class Wish:
    """Of a whole gang, or of one other pod."""

    nodes: Fraction
    urgent: bool = False
    """It is for a gang that stands still for lost nodes, and so may have the spares' room."""


def wishes(
    pools: Sequence[PoolInfo],
    pending: Iterable[Pending],
    bound: Mapping[Gang, int],
    sizes: Mapping[Gang, int],
    now: float,
) -> dict[str, list[Wish]]:
    """By pool, in the scheduler's order. A pod asks the smallest pool that it could run in."""
    pools = sorted(pools, key=lambda pool: (pool.gpus, pool.vcpus))
    groups = defaultdict[object, list[Pending]](list)
    for pod in sorted(pending, key=lambda pod: (-pod.priority, pod.created)):
        groups[pod.gang or object()].append(pod)
    found = defaultdict[str, list[Wish]](list)
    for pods in groups.values():
        gang = pods[0].gang
        has = bound.get(gang, 0) if gang else 0
        if gang and (
            now - pods[-1].created < SETTLE_SECONDS or has + len(pods) < sizes.get(gang, 0)
        ):
            continue
        nodes = defaultdict[str, Fraction](Fraction)
        for pod in pods:
            shares = ((pool.name, share) for pool in pools if (share := pod.share_of(pool)))
            for name, share in islice(shares, 1):
                nodes[name] += share
        for pool, count in nodes.items():
            found[pool].append(Wish(nodes=count, urgent=has > 0))
    return found


def nodes_for(asked: Sequence[Wish], room: int, spares: int) -> int:
    """Those wishes that fit whole, and the spares."""
    total = Fraction()
    for wish in sorted(asked, key=lambda wish: not wish.urgent):
        if total + wish.nodes <= room - (0 if wish.urgent else spares):
            total += wish.nodes
    return ceil(total) + spares


def _may_match(term: Object, labels: Mapping[str, str]) -> bool:
    """By the labels that are known before a launch. A term that names a node matches no new one."""

    def holds(key: str, operator: str, values: Sequence[str] = ()) -> bool:
        said = {"In": labels[key] in values, "NotIn": labels[key] not in values}
        return said.get(operator, operator != "DoesNotExist")

    known = (each for each in term.get("matchExpressions", ()) if each["key"] in labels)
    return not term.get("matchFields") and all(holds(**each) for each in known)
