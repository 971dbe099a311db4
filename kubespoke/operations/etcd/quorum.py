"""What may be done to a store as it is now. These only decide."""

from collections.abc import Iterable

from infra.errors import KubespokeError
from kubespoke.operations.etcd.state import Member, Store


class RefusedError(KubespokeError):
    pass


def require_quorum(store: Store, cluster: str) -> None:
    if not store.has_quorum:
        raise RefusedError(
            f"{store.name} of {cluster} has no quorum:{troubles(store.members)}\n"
            f"`kubespoke etcd replace {cluster} MEMBER` brings back a member whose disk is whole. "
            f"If too few are, {last_resort(store, cluster)}"
        )


def require_spare(store: Store, name: str, cluster: str, *, downtime: bool = False) -> None:
    """That the store keeps its quorum while this member is stopped, if it has one to keep."""
    others = [member for member in store.healthy if member.name != name]
    if not store.has_quorum or len(others) > store.voters // 2:
        return
    if store.voters == 1:
        if downtime:
            return
        raise RefusedError(
            f"{name} is the only member, so {store.name} of {cluster} would be down meanwhile; "
            "grow it to three members first, or pass --allow-downtime"
        )
    unhealthy = (member for member in store.members if member.name != name)
    raise RefusedError(
        f"stopping {name} would cost {store.name} of {cluster} its quorum:{troubles(unhealthy)}\n"
        f"Mend those first, with `kubespoke etcd replace {cluster} MEMBER`"
    )


def last_resort(store: Store, cluster: str) -> str:
    if store.name == "events-etcd":
        return f"run `kubespoke etcd reset-events {cluster}`"
    return f"run `kubespoke etcd restore {cluster} --latest`"


def troubles(members: Iterable[Member]) -> str:
    return "".join(f"\n  {each.name}: {each.problem}" for each in members if each.problem)


def next_of(store: Store, names: Iterable[str]) -> str:
    """The unhealthy first, since they cost nothing, and the leader last, to move the lead once."""
    return min(names, key=lambda name: (store[name].healthy, name == store.leader, name))
