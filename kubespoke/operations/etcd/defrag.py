"""`etcd defrag`: free space back to the disk, and a full store back to taking writes."""

from infra.errors import KubespokeError
from kubespoke.operations.etcd.members import prepare_to_stop
from kubespoke.operations.etcd.quorum import next_of, require_quorum, require_spare
from kubespoke.operations.etcd.session import EtcdSession
from kubespoke.operations.etcd.state import Store

FULL = "NOSPACE"


def defragment(care: EtcdSession, store: str) -> tuple[int, int]:
    """The size of the largest member's database, before and after."""
    cluster = care.plan.name
    care.require_no_restore()
    care.require_a_way_in(before := care.look(store))
    require_quorum(before, cluster)
    todo = {member.name for member in before.healthy}
    for name in todo:
        require_spare(before, name, cluster, downtime=True)
    full = FULL in before.alarms
    care.announce(
        f"The members of {store} of {cluster} are defragmented one at a time, the leader last. "
        "Each answers nothing while its turn lasts.",
        *(["The store is full, so its history goes first: watchers list again."] if full else []),
    )
    if full:
        care.step("dropping the history")
        care.run(before.healthy[0], "compact")
    while todo:
        todo.remove(name := next_of(care.look(store), todo))
        member = prepare_to_stop(care, store, name, downtime=True, avoid=todo)
        care.step(f"defragmenting {name}")
        care.run(member, "defragment")
        care.wait_until_healthy(store, name)
    require_quorum(after := care.look(store), cluster)
    if FULL in after.alarms:
        _require_room(care, after)
        care.step("letting the store take writes again")
        care.run(after.healthy[0], "disarm")
    return before.size_bytes, after.size_bytes


def _require_room(care: EtcdSession, store: Store) -> None:
    quota, cluster = care.store_plan(store.name).quota_bytes, care.plan.name
    if store.size_bytes >= quota:
        raise KubespokeError(
            f"{store.name} still holds {store.size_bytes >> 20} MiB, and its quota is "
            f"{quota >> 20} MiB; delete objects, which a full store allows, or raise "
            f"clusters.{cluster}.control_plane.etcd_quota_mib and roll. Then run this again"
        )
