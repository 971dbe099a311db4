"""What may be done to an etcd cluster as it is now. These only decide."""

from collections.abc import Iterable

from infra.errors import KubespokeError
from kubespoke.operations.etcd.state import EtcdCluster, Member


class RefusedError(KubespokeError):
    pass


def require_quorum(etcd: EtcdCluster, cluster: str) -> None:
    if not etcd.has_quorum:
        raise RefusedError(
            f"{etcd.name} of {cluster} has no quorum:{problems(etcd.members)}\n"
            f"`kubespoke etcd replace {cluster} MEMBER` brings back a member whose disk is whole. "
            f"If too few are, {last_resort(etcd, cluster)}"
        )


def require_spare(etcd: EtcdCluster, name: str, cluster: str, *, downtime: bool = False) -> None:
    """That etcd keeps its quorum while this member is stopped, if it has one to keep."""
    others = [member for member in etcd.healthy if member.name != name]
    if not etcd.has_quorum or len(others) > etcd.voters // 2:
        return
    if etcd.voters == 1:
        if downtime:
            return
        raise RefusedError(
            f"{name} is the only member, so {etcd.name} of {cluster} would be down meanwhile; "
            "grow it to three members first, or pass --allow-downtime"
        )
    unhealthy = (member for member in etcd.members if member.name != name)
    raise RefusedError(
        f"stopping {name} would cost {etcd.name} of {cluster} its quorum:{problems(unhealthy)}\n"
        f"Fix those first, with `kubespoke etcd replace {cluster} MEMBER`"
    )


def last_resort(etcd: EtcdCluster, cluster: str) -> str:
    if etcd.name == "events-etcd":
        return f"run `kubespoke etcd reset-events {cluster}`"
    return f"run `kubespoke etcd restore {cluster} --latest`"


def problems(members: Iterable[Member]) -> str:
    return "".join(f"\n  {each.name}: {each.problem}" for each in members if each.problem)


def next_of(etcd: EtcdCluster, names: Iterable[str]) -> str:
    """The unhealthy first, since they cost nothing, and the leader last, to move the lead once."""
    return min(names, key=lambda name: (etcd[name].healthy, name == etcd.leader, name))
