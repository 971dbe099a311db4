"""Steps on one member, which the commands are made of. Each looks at the store anew."""

from collections.abc import Collection

from kubespoke.operations.etcd.quorum import RefusedError, require_quorum, require_spare, troubles
from kubespoke.operations.etcd.session import EtcdSession, label_for
from kubespoke.operations.etcd.state import Member, Store


def prepare_to_stop(
    care: EtcdSession, store: str, name: str, *, downtime: bool, avoid: Collection[str] = ()
) -> Member:
    """Before a member stops: the store can spare it, and it does not lead."""
    seen = care.look(store)
    require_spare(seen, name, care.plan.name, downtime=downtime)
    heirs = [member for member in seen.healthy if member.name != name]
    if seen.leader == name and seen[name].healthy and heirs:
        heir = min(heirs, key=lambda member: member.name in avoid)
        assert heir.peer is not None
        care.step(f"passing the lead from {name} to {heir.name}")
        care.run(seen[name], "hand_over", member_id=heir.peer.id)
    return seen[name]


def has_data(care: EtcdSession, member: Member) -> bool:
    return bool(care.run(member, "inspect")["content"] == "data")


def join(care: EtcdSession, store: str, name: str) -> None:
    """As a new member: a learner, which counts for no quorum, until it has all of the data."""
    seen = care.look(store)
    require_quorum(seen, care.plan.name)
    for gone in _in_the_way(care, seen, name):
        assert gone.peer is not None
        prepare_to_stop(care, store, gone.name, downtime=False)
        care.step(f"removing {gone.name} from the store")
        care.run(_helper(care, store, gone.name), "remove", member_id=gone.peer.id)

    # A learner got this far in an earlier run. What it has since is a part of a copy.
    label = None if seen[name].standing == "learner" else label_for("replace")
    care.step(f"emptying the disk of {name}")
    care.run(seen[name], "clear", label=label)

    care.step(f"adding {name} as a learner")
    added = care.run(_helper(care, store, name), "add_learner", url=seen[name].url)
    names = {member.url: member.name for member in seen.members}
    care.step(f"starting {name}")
    care.run(seen[name], "join", peers={names.get(url, url): url for url in added["urls"]})
    care.step(f"promoting {name} once it has caught up")
    care.run(_helper(care, store, name), "promote", member_id=added["id"])
    care.wait_until_healthy(store, name)


def _in_the_way(care: EtcdSession, seen: Store, name: str) -> list[Member]:
    """Who must leave first. etcd takes one learner, and only while every voter is connected."""
    listed = [member for member in seen.members if member.peer and not member.healthy]
    others = [member for member in listed if member.name != name and member.standing == "voter"]
    if down := [member for member in others if not member.reached or has_data(care, member)]:
        raise RefusedError(
            f"etcd takes no new member while a voter is down:{troubles(down)}\n"
            f"First {care.replace(down[0])}, with --discard-data if its etcd cannot start"
        )
    return listed + [member for member in seen.healthy if member.name == name]


def _helper(care: EtcdSession, store: str, besides: str) -> Member:
    """A healthy member, through which the store is changed. An election may have to end first."""

    def lacking(seen: Store) -> str | None:
        if any(member.name != besides for member in seen.healthy):
            return None
        return f"{store} has no quorum:{troubles(seen.members)}"

    return next(m for m in care.wait(store, lacking, 60).healthy if m.name != besides)
