"""What new settings take away without deleting a resource, so that no step need show it."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from infra.fleet import Cluster
from infra.fleet.section import where_readable
from infra.fleet.settings import CLUSTER_EDITS, Edit, cluster_in
from kubespoke.operations.changes.effect import Effect


def losses(before: str | None, after: str) -> list[Effect]:
    """Both are a cluster's settings."""
    effects: list[Effect] = []
    if before:
        old, new = cluster_in(before), cluster_in(after)
        for kind in (_retentions, _people, _pod_roles, _cached, _addons):
            with where_readable():
                effects += kind(old, new)
    return effects


def _retentions(old: Cluster, new: Cluster) -> Iterator[Effect]:
    for key in (key for key, edit in CLUSTER_EDITS.items() if edit is Edit.RETENTION):
        before, after = map(attrgetter(key), (old, new))
        if after < before:
            message = f"{key} goes from {before} to {after}, and what is older is deleted"
            yield Effect("retention-lowered", message, "loses data")


def _people(old: Cluster, new: Cluster) -> Iterator[Effect]:
    for principal, groups in old.access.items():
        yield from _cut(f"{principal} leaves", set(groups) - set(new.access.get(principal, ())))


def _pod_roles(old: Cluster, new: Cluster) -> Iterator[Effect]:
    for account, was in old.pod_roles.items():
        now = new.pod_roles.get(account)
        if now is None or now.role != was.role:
            lost = [was.role or "its AWS role"]
        else:
            lost = [
                *(f"reading {place}" for place in _outside(was.read, now.read + now.write)),
                *(f"writing {place}" for place in _outside(was.write, now.write)),
                *(set(was.policies) - set(now.policies)),
            ]
        yield from _cut(f"the service account {account} loses", lost)


def _outside(places: Iterable[str], folders: Iterable[str]) -> list[str]:
    kept = tuple(f"{folder}/" for folder in folders)
    return [place for place in places if not f"{place}/".startswith(kept)]


def _cached(old: Cluster, new: Cluster) -> Iterator[Effect]:
    for resource, before in old.cache.resources.items():
        # None stands for all namespaces.
        if (after := new.cache.resources.get(resource, ())) is not None:
            lost = set(before or ["all namespaces"]) - set(after)
            yield from _cut(f"the cache stops serving {resource} of", lost)


def _addons(old: Cluster, new: Cluster) -> Iterator[Effect]:
    if old.addons.ebs_csi and not new.addons.ebs_csi:
        yield from _cut("new pods can no longer mount", ["EBS volumes"])
    if old.addons.load_balancer_controller and not new.addons.load_balancer_controller:
        yield from _cut("new pods no longer get traffic from", ["Services' load balancers"])
    if new.network_policy and not old.network_policy:
        yield from _cut("pods lose what is denied by", ["NetworkPolicies"])


def _cut(who: str, lost: Iterable[str]) -> Iterator[Effect]:
    if listed := ", ".join(sorted(lost)):
        yield Effect("access-removed", f"{who} {listed}", "cuts access")
