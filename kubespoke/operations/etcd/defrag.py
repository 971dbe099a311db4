"""`etcd defrag`: free space back to the disk, and a full etcd cluster back to taking writes."""

from infra.errors import KubespokeError
from kubespoke.operations.etcd.members import prepare_to_stop
from kubespoke.operations.etcd.quorum import next_of, require_quorum, require_spare
from kubespoke.operations.etcd.session import EtcdSession
from kubespoke.operations.etcd.state import EtcdCluster

FULL = "NOSPACE"


def defragment(session: EtcdSession, etcd: str) -> tuple[int, int]:
    """The size of the largest member's database, before and after."""
    cluster = session.plan.name
    session.require_no_restore()
    session.require_a_way_in(before := session.read(etcd))
    require_quorum(before, cluster)
    todo = {member.name for member in before.healthy}
    for name in todo:
        require_spare(before, name, cluster, downtime=True)
    full = FULL in before.alarms
    session.announce(
        f"The members of {etcd} of {cluster} are defragmented one at a time, the leader last. "
        "Each answers nothing while its turn lasts.",
        *(
            ["The etcd cluster is full, so its history goes first: watchers list again."]
            if full
            else []
        ),
    )
    if full:
        session.step("dropping the history")
        session.run(before.healthy[0], "compact")
    while todo:
        todo.remove(name := next_of(session.read(etcd), todo))
        member = prepare_to_stop(session, etcd, name, downtime=True, avoid=todo)
        session.step(f"defragmenting {name}")
        session.run(member, "defragment")
        session.wait_until_healthy(etcd, name)
    require_quorum(after := session.read(etcd), cluster)
    if FULL in after.alarms:
        _require_room(session, after)
        session.step("letting the etcd cluster take writes again")
        session.run(after.healthy[0], "disarm")
    return before.size_bytes, after.size_bytes


def _require_room(session: EtcdSession, etcd: EtcdCluster) -> None:
    quota, cluster = session.etcd_plan(etcd.name).quota_bytes, session.plan.name
    if etcd.size_bytes >= quota:
        raise KubespokeError(
            f"{etcd.name} still holds {etcd.size_bytes >> 20} MiB, and its quota is "
            f"{quota >> 20} MiB; delete objects, which a full etcd cluster allows, or raise "
            f"clusters.{cluster}.control_plane.etcd_quota_mib and roll. Then run this again"
        )
