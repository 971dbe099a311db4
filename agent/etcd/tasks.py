"""What an operator can have a member's host do."""

from typing import Any

from agent.boot.aws import MANY_RETRIES
from agent.boot.host import Host
from agent.etcd import data, disk, membership, restoring, service, space
from agent.etcd.backups.taking import take_backup
from agent.etcd.bootstrap import give_up_bootstrap, invite
from agent.etcd.client import Etcd
from infra.files import write_file
from infra.protocol.backups import Catalog
from infra.protocol.channel import APPLIED_SPEC_FILE


def inspect(host: Host) -> dict[str, Any]:
    service.await_boot(host)  # until then, a disk with no data may be about to bootstrap
    content = data.content(host)
    gib = disk.filesystem_gib(host) if content in ("data", "empty") else None
    return {"content": content, "gib": gib}


def clear(host: Host, label: str | None) -> None:
    """Leaves an empty volume, for a member that its etcd cluster no longer lists."""
    service.stop(host)
    data.make_usable(host)
    give_up_bootstrap(host)
    data.set_aside(host, label)


def join(host: Host, peers: dict[str, str]) -> None:
    invite(host, peers)
    service.start(host)


def apply_spec(host: Host) -> None:
    """Moves the volume to the spec that this host was launched with."""
    service.stop(host)
    try:
        write_file(host.path(APPLIED_SPEC_FILE), host.spec.without_channel().encode(), 0o644)
    finally:
        service.start(host)


def backup(host: Host, bucket: str, before_restore: bool = False) -> dict[str, Any]:
    catalog = Catalog(host.session.client("s3", config=MANY_RETRIES), bucket)
    etcd = Etcd(host.root, host.address)
    return {"name": take_backup(etcd, catalog, manual=True, before_restore=before_restore).name}


TASKS = {
    task.__name__: task
    for task in (
        *(inspect, clear, join, service.stop, apply_spec, backup),
        *(membership.add_learner, membership.promote, membership.remove, membership.hand_over),
        *(space.compact, space.defragment, space.disarm),
        *(restoring.stage_backup, restoring.stage_empty, restoring.adopt),
    )
}
