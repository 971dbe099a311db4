"""Tasks that restore a member: the new data is staged beside the old, then put in its place."""

import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from agent.boot.aws import MANY_RETRIES
from agent.boot.host import Host, run
from agent.boot.install import install
from agent.etcd import data, disk, service
from agent.etcd.bootstrap import give_up_bootstrap, listed, membership
from infra.errors import BadInputError, KubespokeError
from infra.plan.spec import BINARY_DIRECTORY, ETCD_DATA_DIRECTORY, ETCD_MOUNT
from infra.protocol.backups import Catalog
from infra.protocol.snapshot import checksum_of, examine, revision_of

EVENTS = "events-etcd"
MIN_BUMP = 1_000_000
_WORK = f"{ETCD_MOUNT}/restore"


def stage_backup(
    host: Host, bucket: str, key: str, sha256: str, taken_at: int | None, store: dict[str, Any]
) -> None:
    """`taken_at` is the snapshot's revision, if that is known. etcd goes on running."""
    if membership(host).store == EVENTS:
        raise BadInputError("this is a member of the events etcd, which has no backups")
    catalog = Catalog(host.session.client("s3", config=MANY_RETRIES), bucket)
    service.await_boot(host)  # a volume that the boot is still busy with would look damaged
    if data.content(host) in ("unformatted", "damaged"):
        # Before the disk is formatted, which ends any hope of repairing it.
        _expect(key, sha256, examine(catalog.open(key), key).sha256)
    data.make_usable(host)
    unpack_backup(host, catalog, key, sha256, taken_at, store)


def unpack_backup(
    host: Host, catalog: Catalog, key: str, sha256: str, taken_at: int | None, store: dict[str, Any]
) -> None:
    snapshot = _begin(host) / "snapshot.db"
    try:
        catalog.download(key, snapshot)
        _expect(key, sha256, checksum_of(snapshot))  # and etcdutl holds the content to it
        _unpack(host, snapshot, taken_at or revision_of(_etcdutl(host), snapshot), **store)
    finally:
        snapshot.unlink(missing_ok=True)


def stage_empty(host: Host, store: dict[str, Any]) -> None:
    if membership(host).store != EVENTS:
        raise BadInputError("this is a member of the main etcd, which is never emptied")
    service.await_boot(host)
    data.make_usable(host)
    # An empty etcd that is restored, unlike a bootstrapped one, can start at a later revision.
    _unpack(host, _empty_snapshot(host, _begin(host)), 1, **store)


def adopt(host: Host, token: str, label: str) -> None:
    """Puts what was staged under `token` in place of the data, and starts etcd on it."""
    staged = host.path(f"{_WORK}/{token}")
    if not staged.exists():
        raise KubespokeError("the restored data is gone from this host; run the command again")
    service.stop(host)
    give_up_bootstrap(host)
    data.set_aside(host, label)
    staged.rename(host.path(ETCD_DATA_DIRECTORY))
    shutil.rmtree(host.path(_WORK))
    service.start(host)


def _begin(host: Host) -> Path:
    if not _etcdutl(host).exists():
        install(host)  # a member that idles has installed nothing
    shutil.rmtree(work := host.path(_WORK), ignore_errors=True)
    work.mkdir(mode=0o700)
    return work


def _unpack(
    host: Host, snapshot: Path, taken_at: int, token: str, peers: dict[str, str], revision: int
) -> None:
    name, draft = membership(host).name, snapshot.with_name("draft")
    try:
        run(
            *(_etcdutl(host), "snapshot", "restore", snapshot),
            f"--data-dir={draft}",
            f"--name={name}",
            f"--initial-advertise-peer-urls={peers[name]}",
            f"--initial-cluster={listed(peers)}",
            # A new token gives a new cluster id, so that no member on old data is let in.
            f"--initial-cluster-token={token}",
            # Without these, watchers would wait in silence for revisions that they have seen.
            f"--bump-revision={max(revision - taken_at, MIN_BUMP)}",
            "--mark-compacted",
        )
    except KubespokeError as error:
        shutil.rmtree(draft, ignore_errors=True)
        if "expected sha256" in str(error):
            raise BadInputError("the snapshot does not match its checksum; use another") from None
        raise
    _hand_to_etcd(host, draft)
    draft.rename(snapshot.with_name(token))


def _empty_snapshot(host: Host, work: Path) -> Path:
    """From an etcd of its own, which listens on files in `work` and on no port."""
    binaries, client, peer = host.path(BINARY_DIRECTORY), "unix://client:0", "unix://peer:0"
    serve = [
        *(f"{binaries}/etcd", "--data-dir=empty", f"--initial-cluster=default={peer}"),
        *(f"--listen-client-urls={client}", f"--advertise-client-urls={client}"),
        *(f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"),
    ]
    save = [f"{binaries}/etcdctl", f"--endpoints={client}", "snapshot", "save", "empty.db"]
    with subprocess.Popen(serve, cwd=work, stderr=subprocess.DEVNULL) as etcd:
        try:
            for _ in range(10):
                time.sleep(0.5)
                saved = subprocess.run(
                    [*save, "--command-timeout=10s"], cwd=work, capture_output=True, check=False
                )
                if not saved.returncode:
                    return work / "empty.db"
        finally:
            etcd.kill()
    raise KubespokeError(f"cannot make an empty etcd: {saved.stderr.decode(errors='replace')}")


def _hand_to_etcd(host: Host, directory: Path) -> None:
    owner = host.path(disk.SCRATCH).stat()
    for path in (*directory.rglob("*"), directory):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fchown(descriptor, owner.st_uid, owner.st_gid)
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _expect(key: str, recorded: str, found: str) -> None:
    if recorded != found:
        raise BadInputError(f"{key} is not the snapshot that was recorded; use another backup")


def _etcdutl(host: Host) -> Path:
    return host.path(f"{BINARY_DIRECTORY}/etcdutl")
