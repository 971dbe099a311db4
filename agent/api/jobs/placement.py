"""Where in EC2's network a job starts: under as few switches as its pool's free nodes allow.

Kueue's own topology-aware scheduling admits a job only to nodes that exist and have every layer's
label, and pins each pod. A pool could then not grow from zero, nor a rank move to a spare.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from itertools import count, takewhile

from agent.kubernetes import NODES, TABLE, ClusterApi
from infra.plan.names import POOL_LABEL
from infra.protocol.jobs import Job
from infra.protocol.members import IN_PLACE_LABEL
from infra.protocol.objects import Object
from infra.protocol.repair import STATE_LABEL
from infra.protocol.topology import LAYER_PREFIX, layer_label

Switch = tuple[str, ...]
"""Its name, after those of the switches above it."""
_Options = dict[int, tuple[int, tuple[Switch, ...]]]
"""By cost, the most nodes that it buys, and their nearest switches."""

_DEARER = 1 << 16
"""One switch costs more than any number of those in the layers below."""


async def find_place(api: ClusterApi, job: Job, busy: Set[str]) -> list[Object]:
    """Node selector requirements, of which a node must meet one. With none, any node will do."""
    usable = f"{POOL_LABEL}={job.pool},{IN_PLACE_LABEL},{layer_label(1)},!{STATE_LABEL}"
    table = await api.get(NODES, {"labelSelector": usable, "resourceVersion": "0"}, accept=TABLE)
    ready = (row["object"]["metadata"] for row in table["rows"] or () if "Ready" in row["cells"])
    free = Counter(_switch_of(node["labels"]) for node in ready if node["name"] not in busy)
    if free.total() < job.size:
        return []
    layers = defaultdict[int, list[str]](list)
    for switch in _covering(await asyncio.to_thread(closest, free, job.size), free.keys()):
        layers[len(switch)] += switch[-1:]
    layers.pop(0, None)
    return [
        {"key": layer_label(layer), "operator": "In", "values": sorted(names)}
        for layer, names in sorted(layers.items())
    ]


def narrowed(terms: Sequence[Object], place: Sequence[Object]) -> list[Object]:
    """A node affinity's terms, with this place and without any earlier one."""
    result: list[Object] = []
    for term in terms:
        own = [e for e in term.get("matchExpressions", ()) if not e["key"].startswith(LAYER_PREFIX)]
        for requirements in [[*own, each] for each in place] or [own]:
            if (new := term | {"matchExpressions": requirements}) not in result:
                result.append(new)
    return result


def closest(free: Mapping[Switch, int], size: int) -> set[Switch]:
    """The fewest switches of layer 1, then of layer 2 and so on, that have `size` free nodes.

    `free` counts them by their nearest switch, and so does the answer.
    """
    depth = max(map(len, free))

    def options(under: Mapping[Switch, int], layer: int) -> _Options:
        children = defaultdict[Switch, dict[Switch, int]](dict)
        for switch, nodes in sorted(under.items()):
            children[switch[: layer + 1]][switch] = nodes
        best: _Options = {0: (0, ())}
        for child, own in children.items():
            nearest: _Options = {0: (own.get(child, 0), (child,))}
            inner = nearest if child in own else options(own, layer + 1)
            best = _joined(best, inner, _DEARER ** (depth - layer - 1), size)
        return best

    every = options(free, 0)
    return set(every[max(every)][1])


def _joined(some: _Options, more: _Options, price: int, size: int) -> _Options:
    """Only those that buy more than any cheaper one, up to the first that is enough."""
    found = {cost: (nodes, chosen, tuple[Switch, ...]()) for cost, (nodes, chosen) in some.items()}
    for cost, (nodes, chosen) in some.items():
        for extra, (added, others) in more.items():
            total, rival = nodes + added, found.get(key := cost + price + extra)
            # Of two that are enough, the smaller leaves room for a larger job.
            if not rival or (min(total, size), -total) > (min(rival[0], size), -rival[0]):
                found[key] = total, chosen, others
    kept, most = _Options(), -1
    for cost, (nodes, chosen, others) in sorted(found.items()):
        if most < min(nodes, size):
            kept[cost], most = (nodes, chosen + others), nodes
    return kept


def _covering(chosen: Set[Switch], free: Set[Switch]) -> set[Switch]:
    """The same nodes by the highest switches that have no others, since each pod lists them."""
    mixed = {switch[:layer] for switch in free - chosen for layer in range(len(switch))}
    return {
        next(each[:layer] for layer in count() if each[:layer] not in mixed or layer == len(each))
        for each in chosen
    }


def _switch_of(labels: Mapping[str, str]) -> Switch:
    keys = takewhile(labels.__contains__, map(layer_label, count(1)))
    return tuple(labels[key] for key in keys)
