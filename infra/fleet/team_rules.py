"""The rules between groups' quotas, their namespaces and the pools."""

from collections import Counter
from collections.abc import Iterator

from infra.fleet.model import Cluster
from infra.fleet.report import FieldPath, Report
from infra.fleet.section import where_readable
from infra.plan.instance_types import look_up
from infra.protocol.objects import ADDON_NAMESPACES

_Problems = Iterator[tuple[FieldPath, str]]


def check_teams(at: FieldPath, cluster: Cluster, report: Report) -> None:
    for rule in (_pools, _totals, _namespaces, _home_for_kueue):
        with where_readable():
            for key, message in rule(cluster):
                report.key((*at, "groups", *key), message)


def _quotas(cluster: Cluster) -> Iterator[tuple[FieldPath, str, int]]:
    for name, group in cluster.groups.items():
        yield from (((name, "quota", pool), pool, nodes) for pool, nodes in group.quota.items())


def _pools(cluster: Cluster) -> _Problems:
    for key, name, _ in _quotas(cluster):
        if name not in cluster.pools:
            fix = f"choose from {', '.join(cluster.pools)}" if cluster.pools else "add the pool"
            yield key, f"is no pool of this cluster; {fix}"
        elif not look_up(kind := cluster.pools[name].instance_type):
            yield key, f"is of {kind}, whose size kubespoke does not know yet; upgrade kubespoke"


def _totals(cluster: Cluster) -> _Problems:
    given = Counter[str]()
    for key, name, nodes in _quotas(cluster):
        if not (pool := cluster.pools.get(name)):
            continue
        given[name] += nodes
        if given[name] - nodes <= (most := pool.max - pool.spares) < given[name]:
            spares = f" besides its {pool.spares} spares" if pool.spares else ""
            total = f"brings the pool's quotas to {given[name]} nodes"
            yield key, f"{total}, and it has {most}{spares}; lower a quota, or raise the pool's max"


def _namespaces(cluster: Cluster) -> _Problems:
    """Work is counted by its namespace."""
    owners: dict[str, str] = {}
    system = {*ADDON_NAMESPACES, *cluster.guard_rails.system_namespaces}
    for name, group in cluster.groups.items():
        if not group.quota:
            continue
        own = [namespace for namespace in group.namespaces if namespace not in system]
        fix = "give the group `namespaces` of its own"
        if not own:
            yield (name, "quota"), f"has no namespace but the system's to count work in; {fix}"
        for namespace in own:
            if (other := owners.setdefault(namespace, name)) != name:
                yield (name, "quota"), f"shares the namespace {namespace} with {other}'s; {fix}"


def _home_for_kueue(cluster: Cluster) -> _Problems:
    if (first := next(_quotas(cluster), None)) and not any(p.min for p in cluster.pools.values()):
        yield first[0][:2], "needs a node that Kueue can always run on; give one pool `min: 1`"
