"""`etcd backup` and `etcd backups`."""

from concurrent.futures import ThreadPoolExecutor

from infra.aws.account import PATIENT, LiveAccount
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.plan.names import ClusterNames
from infra.protocol.backups import Backup, Catalog
from kubespoke.operations.etcd.quorum import problems
from kubespoke.operations.etcd.session import EtcdSession
from kubespoke.operations.etcd.state import EtcdCluster


def catalog_of(account: LiveAccount, names: ClusterNames) -> Catalog:
    return Catalog(account.session.client("s3", config=PATIENT), names.backup_bucket(account.id))


def list_backups(account: LiveAccount, names: ClusterNames) -> list[Backup]:
    """Oldest first. It needs no host, and not even the stack."""
    catalog = catalog_of(account, names)
    with plain_errors(f"list the backups of {names.cluster}"), ThreadPoolExecutor(8) as pool:
        return list(pool.map(catalog.read, catalog.names()))


def needed_keys(account: LiveAccount, names: ClusterNames) -> dict[str, set[str]]:
    """By secret, the ids of the keys that some backup cannot be read without."""
    needed: dict[str, set[str]] = {}
    for backup in list_backups(account, names):
        for secret, ids in backup.keys.items():
            needed.setdefault(secret, set()).update(ids)
    return needed


def back_up(session: EtcdSession) -> Backup:
    """Also without a quorum, when what one member still has may be all there is."""
    session.require_no_restore()
    session.require_a_way_in(seen := session.read("etcd"))
    return save_snapshot(session, seen)


def save_snapshot(session: EtcdSession, seen: EtcdCluster, **marks: bool) -> Backup:
    able = [(m.healthy, m.status.raft_index, m.name) for m in seen.members if m.status and m.peer]
    if not able:
        raise KubespokeError(
            f"no member of {session.plan.name} can be backed up:{problems(seen.members)}"
        )
    source = seen[max(able)[2]]
    if not seen.has_quorum:
        session.reporter.note(f"etcd has no quorum, so {source.name} may lack the latest writes.")
    catalog = catalog_of(session.account, session.plan.names)
    session.step(f"saving a snapshot of {source.name} to s3://{catalog.bucket}")
    name = session.run(source, "backup", bucket=catalog.bucket, **marks)["name"]
    with plain_errors(f"read the manifest of {name}"):
        return catalog.read(name)
