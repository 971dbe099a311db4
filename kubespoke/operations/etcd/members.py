"""Steps on one member, which the commands are made of. Each reads etcd's state anew."""

from collections.abc import Collection

from kubespoke.operations.etcd.quorum import RefusedError, problems, require_quorum, require_spare
from kubespoke.operations.etcd.session import EtcdSession, label_for
from kubespoke.operations.etcd.state import EtcdCluster, Member


def prepare_to_stop(
    session: EtcdSession, etcd: str, name: str, *, downtime: bool, avoid: Collection[str] = ()
) -> Member:
    """Before a member stops: the etcd cluster can spare it, and it does not lead."""
    seen = session.read(etcd)
    require_spare(seen, name, session.plan.name, downtime=downtime)
    heirs = [member for member in seen.healthy if member.name != name]
    if seen.leader == name and seen[name].healthy and heirs:
        heir = min(heirs, key=lambda member: member.name in avoid)
        assert heir.peer is not None
        session.step(f"passing the lead from {name} to {heir.name}")
        session.run(seen[name], "hand_over", member_id=heir.peer.id)
    return seen[name]


def has_data(session: EtcdSession, member: Member) -> bool:
    return bool(session.run(member, "inspect")["content"] == "data")


def join(session: EtcdSession, etcd: str, name: str) -> None:
    """As a new member: a learner, which counts for no quorum, until it has all of the data."""
    seen = session.read(etcd)
    require_quorum(seen, session.plan.name)
    for gone in _in_the_way(session, seen, name):
        assert gone.peer is not None
        prepare_to_stop(session, etcd, gone.name, downtime=False)
        session.step(f"removing {gone.name} from the etcd cluster")
        session.run(_helper(session, etcd, gone.name), "remove", member_id=gone.peer.id)

    # A learner got this far in an earlier run. What it has since is a part of a copy.
    label = None if seen[name].standing == "learner" else label_for("replace")
    session.step(f"emptying the disk of {name}")
    session.run(seen[name], "clear", label=label)

    session.step(f"adding {name} as a learner")
    added = session.run(_helper(session, etcd, name), "add_learner", url=seen[name].url)
    names = {member.url: member.name for member in seen.members}
    session.step(f"starting {name}")
    session.run(seen[name], "join", peers={names.get(url, url): url for url in added["urls"]})
    session.step(f"promoting {name} once it has caught up")
    session.run(_helper(session, etcd, name), "promote", member_id=added["id"])
    session.wait_until_healthy(etcd, name)


def _in_the_way(session: EtcdSession, seen: EtcdCluster, name: str) -> list[Member]:
    """Who must leave first. etcd takes one learner, and only while every voter is connected."""
    listed = [member for member in seen.members if member.peer and not member.healthy]
    others = [member for member in listed if member.name != name and member.standing == "voter"]
    if down := [member for member in others if not member.reached or has_data(session, member)]:
        raise RefusedError(
            f"etcd takes no new member while a voter is down:{problems(down)}\n"
            f"First {session.replace(down[0])}, with --discard-data if its etcd cannot start"
        )
    return listed + [member for member in seen.healthy if member.name == name]


def _helper(session: EtcdSession, etcd: str, besides: str) -> Member:
    """A healthy member, through which the membership changes. An election may have to end first."""

    def lacking(seen: EtcdCluster) -> str | None:
        if any(member.name != besides for member in seen.healthy):
            return None
        return f"{etcd} has no quorum:{problems(seen.members)}"

    return next(m for m in session.wait(etcd, lacking, 60).healthy if m.name != besides)
