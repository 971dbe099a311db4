"""`etcd replace`: a new host on the old disk, or new data where the old is lost."""

from kubespoke.operations.etcd.members import has_data, join, prepare_to_stop
from kubespoke.operations.etcd.quorum import RefusedError, require_quorum, require_spare
from kubespoke.operations.etcd.session import EtcdSession, etcd_of
from kubespoke.operations.etcd.state import EtcdCluster


def replace_member(
    session: EtcdSession, name: str, *, discard_data: bool = False, downtime: bool = False
) -> EtcdCluster:
    etcd, cluster = etcd_of(session.plan, name), session.plan.name
    session.require_no_restore()
    seen = session.read(etcd)
    session.require_a_way_in(seen)
    member = seen[name]
    if discard_data and seen.voters == 1 and member.standing == "voter":
        raise RefusedError(f"{name} is the only member, so no other has its data to give")
    require_spare(seen, name, cluster, downtime=downtime)

    def needs_data(seen: EtcdCluster) -> bool:
        member = seen[name]
        return discard_data or member.joining or not has_data(session, member)

    volume = session.instances.parts(etcd, name).volume_gib
    if member.reached and volume and needs_data(seen):
        require_quorum(seen, cluster)
        session.announce(
            f"{name} of {cluster} keeps its host, and joins {etcd} as a new member. Data on its "
            "disk is set aside; a disk that cannot be mounted is formatted."
        )
    else:
        if discard_data or not volume:
            require_quorum(seen, cluster)
        session.announce(
            f"{name} of {cluster} gets a new host, on "
            + ("its old disk." if volume else "a new disk, since the old one is gone.")
            + f" If that holds no data to go on with, it joins {etcd} as a new member."
        )
        prepare_to_stop(session, etcd, name, downtime=downtime)
        if not needs_data(session.renew_host(etcd, name)):
            return _wait_for_it(session, etcd, name)
    join(session, etcd, name)
    return session.read(etcd)


def _wait_for_it(session: EtcdSession, etcd: str, name: str) -> EtcdCluster:
    seen = session.read(etcd)
    # It alone may not be enough, and then there is nothing to wait for.
    able = [member for member in seen.members if member.reached and has_data(session, member)]
    if not seen.has_quorum and len(able) <= (seen.voters or len(seen.members)) // 2:
        session.reporter.note(f"{name} is back with its data, but that is not yet enough.")
        require_quorum(seen, session.plan.name)
    session.reporter.note(
        f"{name} is starting on its old data. If its etcd keeps failing, interrupt this and "
        "run it again with --discard-data."
    )
    return session.wait_until_healthy(etcd, name)
