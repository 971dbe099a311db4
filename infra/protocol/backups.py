"""The backups' bucket. A backup is a snapshot and its manifest, and counts once it has both."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from boto3.exceptions import S3UploadFailedError
from boto3.s3.transfer import TransferConfig

from infra.errors import BadInputError, KubespokeError
from infra.plan.spec import read_versioned
from infra.protocol.snapshot import PART_BYTES, Readable, Snapshot

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

FORMAT = 2
"""Format 1 has no `origin`, `cluster_id` or `before_restore`."""
MANUAL = "-manual"
TRANSFER = TransferConfig(
    multipart_threshold=PART_BYTES, multipart_chunksize=PART_BYTES, max_concurrency=4
)

_TIME = "%Y%m%dT%H%M%SZ"
_NAME = re.compile(rf"[0-9]{{8}}T[0-9]{{6}}Z({MANUAL})?")

REVISIONS_A_SECOND = 100_000
"""More than any etcd writes. So a restore, which takes its revision from the clock, starts later
than every one that a client has seen, even if nothing is left that knows them."""

_RESTORED_REVISION = 10**12
"""Far above what writes reach, and far below what the clock gives a restore."""


@dataclass(frozen=True, kw_only=True)
class Backup:
    name: str
    owner: str
    """The bucket that it was written to, whose name is its cluster's alone."""
    size: int
    sha256: str
    revision: int
    etcd_version: str
    keys: dict[str, list[str]]
    """By secret, the ids of the keys without which it cannot be read."""
    origin: str | None = None
    """Random, and given to etcd's data when it was still empty. Data from before format 2 has
    none. etcd's own id cannot stand in: a rebuilt cluster has the same peers, and so that id."""
    cluster_id: str | None = None
    """etcd's own. A restore changes it, and brings back the snapshot's origin."""
    before_restore: bool = False
    """A restore took it of the data that it was about to replace."""


def name_for(time: datetime, *, manual: bool) -> str:
    return time.strftime(_TIME) + (MANUAL if manual else "")


def time_of(name: str) -> datetime:
    return datetime.strptime(name.removesuffix(MANUAL), _TIME).replace(tzinfo=UTC)


def snapshot_key(name: str) -> str:
    return f"snapshots/{name}.db"


class Catalog:
    def __init__(self, client: S3Client, bucket: str) -> None:
        self._s3 = client
        self.bucket = bucket

    def names(self, folder: str = "manifests") -> list[str]:
        """Oldest first."""
        pages = self._s3.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=f"{folder}/"
        )
        stems = (Path(each["Key"]).stem for page in pages for each in page.get("Contents", []))
        return sorted(filter(_NAME.fullmatch, stems))

    def read(self, name: str) -> Backup:
        key = _manifest_key(name)
        try:
            content = self.open(key).read(2**20)
            version = 1 if json.loads(content).get("format") == 1 else FORMAT
            # The key's name counts: a copied manifest must not get its original deleted.
            return replace(Backup(**read_versioned(content, version, key)), name=name)
        except (AttributeError, TypeError, ValueError) as error:
            raise BadInputError(
                f"s3://{self.bucket}/{key} is damaged; bring back its earlier version, or delete it"
            ) from error

    def record(self, backup: Backup) -> None:
        content = json.dumps({"format": FORMAT, **asdict(backup)}, indent=1).encode()
        self._s3.put_object(Bucket=self.bucket, Key=_manifest_key(backup.name), Body=content)

    def delete(self, name: str) -> None:
        """The bucket keeps the deleted versions for a while."""
        for key in (_manifest_key(name), snapshot_key(name)):
            self._s3.delete_object(Bucket=self.bucket, Key=key)

    def open(self, key: str) -> Readable:
        try:
            return self._s3.get_object(Bucket=self.bucket, Key=key)["Body"]
        except self._s3.exceptions.NoSuchKey:
            raise BadInputError(f"s3://{self.bucket}/{key} is gone; use another backup") from None

    def size(self, key: str) -> int | None:
        found = self._s3.list_objects_v2(Bucket=self.bucket, Prefix=key, MaxKeys=1)
        return next((each["Size"] for each in found.get("Contents", [])), None)

    def upload(self, file: Path, key: str) -> None:
        # With a KMS key, which someone might make the default, an ETag would be no checksum.
        encrypted = {"ServerSideEncryption": "AES256"}
        try:
            self._s3.upload_file(str(file), self.bucket, key, ExtraArgs=encrypted, Config=TRANSFER)
        except S3UploadFailedError as error:
            raise KubespokeError(str(error)) from error

    def verify(self, key: str, snapshot: Snapshot) -> None:
        """Compares S3's own digest of what it stored with ours of what we had."""
        stored = self._s3.head_object(Bucket=self.bucket, Key=key)
        if (stored["ContentLength"], stored["ETag"].strip('"')) != (snapshot.size, snapshot.etag):
            raise KubespokeError(f"s3://{self.bucket}/{key} is not what was uploaded; try again")

    def download(self, key: str, file: Path) -> None:
        self._s3.download_file(self.bucket, key, str(file), Config=TRANSFER)


def _manifest_key(name: str) -> str:
    return f"manifests/{name}.json"


def histories(backups: Iterable[Backup]) -> list[list[Backup]]:
    """Oldest first, as the backups must be."""
    found: list[list[Backup]] = []
    for backup in backups:
        if found and continues(found[-1][-1], backup):
            found[-1].append(backup)
        else:
            found.append([backup])
    return found


def continues(earlier: Backup, later: Backup) -> bool:
    if earlier.origin != later.origin:
        return False
    if earlier.cluster_id and later.cluster_id:
        return earlier.cluster_id == later.cluster_id
    # Format 1 has only revisions. A bootstrap sets them back, and a restore up to the clock.
    clock = time_of(earlier.name).timestamp() * REVISIONS_A_SECOND
    return earlier.revision <= later.revision and not earlier.revision < clock <= later.revision


def is_restored(backup: Backup) -> bool:
    """Whether its history began with a restore, and not empty."""
    return backup.revision >= _RESTORED_REVISION
