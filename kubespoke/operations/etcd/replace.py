"""`etcd replace`: a new host on the old disk, or new data where the old is lost."""

from kubespoke.operations.etcd.members import has_data, join, prepare_to_stop
from kubespoke.operations.etcd.quorum import RefusedError, require_quorum, require_spare
from kubespoke.operations.etcd.session import EtcdSession, store_of
from kubespoke.operations.etcd.state import Store


def replace_member(
    care: EtcdSession, name: str, *, discard_data: bool = False, downtime: bool = False
) -> Store:
    store, cluster = store_of(care.plan, name), care.plan.name
    care.require_no_restore()
    seen = care.look(store)
    care.require_a_way_in(seen)
    member = seen[name]
    if discard_data and seen.voters == 1 and member.standing == "voter":
        raise RefusedError(f"{name} is the only member, so no other has its data to give")
    require_spare(seen, name, cluster, downtime=downtime)

    def needs_data(seen: Store) -> bool:
        member = seen[name]
        outside = member.standing in ("outside", "learner")
        return discard_data or outside or not has_data(care, member)

    volume = care.hardware.parts(store, name).volume_gib
    if member.reached and volume and needs_data(seen):
        require_quorum(seen, cluster)
        care.announce(
            f"{name} of {cluster} keeps its host, and joins {store} as a new member. Data on its "
            "disk is set aside; a disk that cannot be mounted is formatted."
        )
    else:
        if discard_data or not volume:
            require_quorum(seen, cluster)
        care.announce(
            f"{name} of {cluster} gets a new host, on "
            + ("its old disk." if volume else "a new disk, since the old one is gone.")
            + f" If that holds no data to go on with, it joins {store} as a new member."
        )
        prepare_to_stop(care, store, name, downtime=downtime)
        if not needs_data(care.renew_host(store, name)):
            return _wait_for_it(care, store, name)
    join(care, store, name)
    return care.look(store)


def _wait_for_it(care: EtcdSession, store: str, name: str) -> Store:
    seen = care.look(store)
    # It alone may not be enough, and then there is nothing to wait for.
    able = [member for member in seen.members if member.reached and has_data(care, member)]
    if not seen.has_quorum and len(able) <= (seen.voters or len(seen.members)) // 2:
        care.reporter.note(f"{name} is back with its data, but that is not yet enough.")
        require_quorum(seen, care.plan.name)
    care.reporter.note(
        f"{name} is starting on its old data. If its etcd keeps failing, interrupt this and "
        "run it again with --discard-data."
    )
    return care.wait_until_healthy(store, name)
