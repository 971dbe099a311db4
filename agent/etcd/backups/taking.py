"""Taking one backup, from the member on this host."""

import fcntl
import os
import secrets
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from agent.boot.host import run
from agent.etcd.client import Etcd, EtcdError
from agent.etcd.disk import SCRATCH
from infra.keys.names import ENCRYPTION_KEY
from infra.plan.spec import BINARY_DIRECTORY
from infra.protocol.backups import Backup, Catalog, name_for, snapshot_key
from infra.protocol.snapshot import STAMP_KEY, examine, revision_of, stamp

SAVE_SECONDS = 1800
ORIGIN_KEY = b"/kubespoke/origin"


def take_backup(
    etcd: Etcd, catalog: Catalog, *, manual: bool, before_restore: bool = False
) -> Backup:
    binaries = etcd.root / BINARY_DIRECTORY.lstrip("/")
    with _scratch(etcd.root / SCRATCH.lstrip("/")) as file:
        put_stamp(etcd, catalog.bucket)
        taken = catalog.names()
        while (name := name_for(datetime.now(UTC), manual=manual)) in taken:
            time.sleep(0.2)
        status, origin = etcd.call("maintenance/status"), _origin(etcd)
        trust, certificate, key = etcd.credentials
        run(
            *(binaries / "etcdctl", "snapshot", "save", file, f"--endpoints={etcd.url}"),
            *(f"--cacert={trust}", f"--cert={certificate}", f"--key={key}"),
            f"--command-timeout={SAVE_SECONDS}s",
        )
        # All three read the file at once. Nothing counts until the manifest is there.
        with ThreadPoolExecutor(2) as pool, file.open("rb") as source:
            upload = pool.submit(catalog.upload, file, snapshot_key(name))
            sound = pool.submit(revision_of, binaries / "etcdutl", file)
            snapshot = examine(source, "the new snapshot")
            upload.result()
            sound.result()
        catalog.verify(snapshot_key(name), snapshot)
        backup = Backup(
            name=name,
            owner=catalog.bucket,
            size=snapshot.size,
            sha256=snapshot.sha256,
            revision=int(status["header"]["revision"]),
            etcd_version=status["version"],
            keys={ENCRYPTION_KEY: sorted(snapshot.encryption_keys)},
            origin=origin,
            cluster_id=f"{int(status['header']['cluster_id']):x}",
            before_restore=before_restore,
        )
        catalog.record(backup)
    return backup


def put_stamp(etcd: Etcd, owner: str) -> None:
    """With its first stamp, etcd gets its origin. One that was stamped without never does, since
    its backups would then seem to be another's."""
    stamped = {"key": _text(STAMP_KEY), "value": _text(stamp(owner))}
    origin = {"key": _text(ORIGIN_KEY), "value": _text(secrets.token_hex(8).encode())}
    # An etcd that is full, or has no quorum, takes no write, and needs a backup all the more.
    with suppress(EtcdError):
        if _get(etcd, STAMP_KEY) != stamp(owner):
            etcd.call(
                "kv/txn",
                compare=[{"key": stamped["key"], "target": "CREATE", "create_revision": 0}],
                success=[{"request_put": stamped}, {"request_put": origin}],
                failure=[{"request_put": stamped}],
            )


def _origin(etcd: Etcd) -> str | None:
    if _get(etcd, STAMP_KEY) is None:
        # It has never taken our write, so no earlier backup can be shown to be its own.
        return secrets.token_hex(8)
    origin = _get(etcd, ORIGIN_KEY)
    return origin.decode() if origin else None


def _get(etcd: Etcd, key: bytes) -> bytes | None:
    found = etcd.call("kv/range", key=_text(key), serializable=True).get("kvs", [])
    return b64decode(found[0].get("value", "")) if found else None


def _text(content: bytes) -> str:
    return b64encode(content).decode()


@contextmanager
def _scratch(directory: Path) -> Iterator[Path]:
    """The schedule and an operator take turns. What a killed run left behind goes first."""

    def empty() -> None:
        for leftover in directory.iterdir():
            leftover.unlink()

    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        empty()
        try:
            yield directory / "snapshot.db"
        finally:
            empty()
    finally:
        os.close(descriptor)
