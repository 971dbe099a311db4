"""What a restore starts from: a backup or a file, checked before anything else happens."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from infra.aws.failures import plain_errors
from infra.errors import BadInputError
from infra.keys.names import ENCRYPTION_KEY
from infra.protocol.backups import Backup, Catalog, histories, is_restored, snapshot_key, time_of
from infra.protocol.snapshot import Snapshot, examine
from kubespoke.operations.etcd.backups import catalog_of, list_backups
from kubespoke.operations.etcd.session import EtcdSession


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    described: str
    key: str
    sha256: str
    encryption_keys: list[str]
    revision: int | None = None
    upload: tuple[Path, Snapshot] | None = None


def find_source(session: EtcdSession, wanted: str | None, *, missing_keys: bool) -> Source:
    """`wanted` is a backup's name, a file, or None for the latest backup."""
    catalog, cluster = catalog_of(session.account, session.plan.names), session.plan.name
    with plain_errors(f"read the backups of {cluster}"):
        if wanted is None:
            backup = latest(list_backups(session.account, session.plan.names), cluster)
        elif wanted in catalog.names():
            backup = catalog.read(wanted)
        else:
            return _file(session, catalog, Path(wanted), missing_keys)
        key = snapshot_key(backup.name)
        if (size := catalog.size(key)) != backup.size:
            raise BadInputError(
                f"{backup.name} is truncated or gone: it has {size or 0:,} of {backup.size:,} "
                "bytes; use another backup"
            )
    _require_own(session, backup.name, {backup.owner}, catalog)
    keys = backup.keys.get(ENCRYPTION_KEY, [])
    _require_keys(session, backup.name, keys, missing_keys)
    minutes = (datetime.now(UTC) - time_of(backup.name)).total_seconds() / 60
    return Source(
        name=backup.name,
        described=f"{backup.name} ({backup.size / 2**20:,.1f} MiB, {minutes:,.0f} minutes old)",
        key=key,
        sha256=backup.sha256,
        encryption_keys=keys,
        revision=backup.revision,
    )


def latest(backups: list[Backup], cluster: str) -> Backup:
    # Or a restore that is run again would bring back what the first run was to replace.
    if not (backups := [each for each in backups if not each.before_restore]):
        raise BadInputError(f"{cluster} has no backup; name a file from `etcdctl snapshot save`")
    *earlier, current = histories(backups)
    # Neither age nor revision shows that a rebuilt cluster is in use: an empty one writes too.
    if earlier and not is_restored(current[-1]):
        choices = "".join(
            f"\n  {history[-1].name}  {history[-1].size / 2**20:,.1f} MiB, the last of "
            + ("the new one" if history is current else "an earlier one")
            for history in reversed([*earlier, current])
        )
        raise BadInputError(
            f"the latest backup of {cluster} is of an etcd cluster that began empty, and earlier "
            f"ones have backups too; choose with `kubespoke etcd restore {cluster} NAME`:{choices}"
        )
    return current[-1]


def _file(session: EtcdSession, catalog: Catalog, file: Path, missing_keys: bool) -> Source:
    session.reporter.progress(f"checking {file}")
    try:
        with file.open("rb") as content:
            snapshot = examine(content, str(file))
    except OSError as error:
        raise BadInputError(
            f"{file} is no backup's name, and cannot be read as a file ({error.strerror}); "
            f"`kubespoke etcd backups {session.plan.name}` lists the names"
        ) from None
    _require_own(session, str(file), snapshot.owners, catalog)
    _require_keys(session, str(file), snapshot.encryption_keys, missing_keys)
    return Source(
        name=str(file),
        described=f"{file} ({snapshot.size / 2**20:,.1f} MiB)",
        key=f"uploads/{snapshot.sha256}.db",
        sha256=snapshot.sha256,
        encryption_keys=sorted(snapshot.encryption_keys),
        upload=(file, snapshot),
    )


def _require_own(session: EtcdSession, name: str, owners: Iterable[str], catalog: Catalog) -> None:
    if catalog.bucket not in owners:
        whose = (
            f"the cluster whose backups are in {min(owners)}"
            if owners
            else "some other etcd cluster"
        )
        raise BadInputError(
            f"{name} is a snapshot of {whose}, and not of {session.plan.name}'s main etcd; "
            f"`kubespoke etcd backups {session.plan.name}` lists its own"
        )


def _require_keys(
    session: EtcdSession, name: str, needed: Iterable[str], missing_keys: bool
) -> None:
    prefix = session.plan.names.secret_prefix
    with plain_errors(f"read the keys of {session.plan.name}"):
        ring = session.account.keyring(prefix).ring(ENCRYPTION_KEY)
    held = {key.id for key in (*ring.keys, *ring.dropped)}
    if (missing := sorted(set(needed) - held)) and not missing_keys:
        raise BadInputError(
            f"{name} has Secrets under the key {' and '.join(missing)}, which "
            f"{prefix}{ENCRYPTION_KEY} does not hold; bring back that secret's earlier version, "
            "or pass --allow-missing-keys and delete those Secrets from etcd afterwards"
        )
