"""Taking nodes out of service: cordon, check again, empty, and only then terminate."""

import time
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Protocol

from infra.errors import KubespokeError
from infra.protocol.pools import Node, Pod, is_stranded
from infra.waiting import poll

SETTLE_SECONDS = 3.0
"""For the scheduler to see a cordon, and for a binding that it had begun to land."""
DRAIN_SECONDS = 120.0
CORDON_SECONDS = 300
"""After this the API hosts lift a cordon, in case that we were killed or cut off."""
BATCH = 50
"""As many nodes as can be emptied and terminated well before their cordons lapse."""
_MARGIN_SECONDS = 60


class Nodes(Protocol):
    """The Kubernetes API, through the client of `kubespoke scale` or of the autoscaler."""

    def pods(self, node: str, /) -> list[Pod]: ...

    def cordon(self, node: str, until: int, /) -> None: ...

    def uncordon(self, node: str, /) -> None: ...

    def evict(self, pod: Pod, /, *, force: bool) -> None:
        """Without `force`, it does nothing while the pod's disruption budget forbids it."""


def remove(
    objects: Nodes,
    chosen: Sequence[str],
    nodes: Mapping[str, Node],
    may_end: Set[str],
    terminate: Callable[[str], None],
) -> list[Pod]:
    """Terminates those with no work but `may_end`, by uid. Gives the pods that kept the others."""
    until = int(time.time()) + CORDON_SECONDS
    ours: set[str] = set()
    try:
        for node in (nodes[name] for name in chosen if name in nodes):
            # Someone else's cordon is theirs to lift.
            if not node.cordoned or node.cordoned_until is not None:
                ours.add(node.name)  # first, since a write that fails may still have landed
                objects.cordon(node.name, until)
        time.sleep(SETTLE_SECONDS)
        obstacles = _drain(objects, chosen, nodes, may_end)
        spared = {pod.node for pod in obstacles}
        for name in chosen:
            # By the wall clock, which also counts the time that a laptop slept.
            if name not in spared and time.time() < until - _MARGIN_SECONDS:
                terminate(name)
                ours.discard(name)
        return obstacles
    finally:
        # If the API is down, so is it for the rest, and their cordons lapse.
        with suppress(KubespokeError):
            for name in sorted(ours):
                objects.uncordon(name)


def _drain(
    objects: Nodes, chosen: Sequence[str], nodes: Mapping[str, Node], may_end: Set[str]
) -> list[Pod]:
    """Pods get their grace period, in which a job can write a checkpoint."""
    obstacles: list[Pod] = []
    leaving: list[Pod] = []
    for _ in poll(DRAIN_SECONDS, SETTLE_SECONDS):
        leaving = []
        for name in chosen:
            pods = [pod for pod in objects.pods(name) if not is_stranded(pod, nodes)]
            work = [pod for pod in pods if not pod.movable and pod.uid not in may_end]
            obstacles += work
            leaving += [] if work else pods
        if not leaving:
            break
        for pod in leaving:
            objects.evict(pod, force=pod.uid in may_end)
        chosen = sorted({pod.node for pod in leaving})
    return obstacles + [pod for pod in leaving if not (pod.ending or pod.uid in may_end)]
