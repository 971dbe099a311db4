"""Who has each pool's GPUs, and why nobody has the rest. The monitor adds it up over time."""

from collections import Counter
from collections.abc import Iterable, Mapping

from agent.api.repair.seen import Node, Pod
from infra.protocol.cluster_info import ClusterInfo
from infra.protocol.repair import State


def count_gpus(
    info: ClusterInfo, nodes: Mapping[str, Node], pods: Iterable[Pod], owners: Mapping[str, str]
) -> Counter[tuple[str, ...]]:
    """By a gauge's name and its labels' values. `owners` has who submitted each job."""
    sizes = {pool.name: pool.gpus for pool in info.pools}
    teams = {namespace: team.name for team in info.teams for namespace in team.namespaces}
    counts, used = Counter[tuple[str, ...]](), Counter[str]()
    present = {k: v for k, v in nodes.items() if v.record.state != State.GONE}
    for pod in pods:
        if not (node := present.get(pod.node)):
            continue
        # A job has its nodes to itself, however few of their GPUs it asks for.
        if gpus := (sizes.get(node.pool) or pod.gpus) if pod.job else pod.gpus:
            user = owners.get(pod.job or "", "")
            holder = teams.get(pod.namespace, ""), user, pod.namespace, pod.owner
            counts["gpus_used", node.pool, *holder] += gpus
            used[node.name] += gpus
    for node in present.values():
        if size := sizes.get(node.pool) or node.gpus:
            counts["gpus", node.pool, "used"] += used[node.name]
            counts["gpus", node.pool, _why_unused(node)] += max(0, size - used[node.name])
    return counts


def _why_unused(node: Node) -> str:
    if node.record.fault or not node.ready:
        return "broken"
    return "spare" if node.record.state in (State.SPARE, State.RESERVED) else "idle"
