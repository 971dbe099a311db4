"""What a snapshot file says of itself: a database, followed by that database's SHA-256."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from infra.errors import BadInputError

PART_BYTES = 16 * 2**20
STAMP_KEY = b"/kubespoke/cluster"

_READ_BYTES = 2**20
_CHECKSUM_BYTES = 32
_OVERLAP = 128
_STAMP = b"kubespoke-store-of:"
_ENCRYPTED = b"k8s:enc:secretbox:v1:"
_NAME = re.compile(rb"([0-9a-z.-]{1,63}):")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    size: int
    sha256: str
    etag: str
    """What S3 reports for these bytes, once they are uploaded in parts of `PART_BYTES`."""
    owners: frozenset[str]
    encryption_keys: frozenset[str]
    """The ids of those that its Secrets are encrypted with, deleted ones included."""


def stamp(owner: str) -> bytes:
    """The value of `STAMP_KEY`, by which even a bare file shows whose it is."""
    return _STAMP + owner.encode() + b":"


def examine(source: Readable, name: str) -> Snapshot:
    """One pass, in constant memory. It refuses a snapshot that is not whole."""
    digest, parts = hashlib.sha256(), [hashlib.md5(usedforsecurity=False)]
    size, tail, owners, keys = 0, b"", set[str](), set[str]()
    while chunk := source.read(min(_READ_BYTES, PART_BYTES - size % PART_BYTES)):
        if size and not size % PART_BYTES:
            parts.append(hashlib.md5(usedforsecurity=False))
        parts[-1].update(chunk)
        size += len(chunk)
        window = tail + chunk
        owners.update(_named_after(_STAMP, window))
        keys.update(_named_after(_ENCRYPTED, window))
        digest.update(memoryview(window)[:-_OVERLAP])
        tail = window[-_OVERLAP:]
    digest.update(tail[:-_CHECKSUM_BYTES])
    if size % 512 != _CHECKSUM_BYTES or size == _CHECKSUM_BYTES:
        raise BadInputError(
            f"{name} is truncated, or is no etcd snapshot: its {size:,} bytes end in no checksum; "
            "use a backup, or a whole file from `etcdctl snapshot save`"
        )
    if digest.digest() != tail[-_CHECKSUM_BYTES:]:
        raise BadInputError(f"{name} is corrupt: it does not match its checksum; use another")
    of_parts = hashlib.md5(b"".join(part.digest() for part in parts), usedforsecurity=False)
    return Snapshot(
        size=size,
        sha256=digest.hexdigest(),
        etag=f"{of_parts.hexdigest()}-{len(parts)}" if size >= PART_BYTES else parts[0].hexdigest(),
        owners=frozenset(owners),
        encryption_keys=frozenset(keys),
    )


def checksum_of(file: Path) -> str:
    """The checksum that the file claims."""
    with file.open("rb") as snapshot:
        snapshot.seek(max(0, snapshot.seek(0, os.SEEK_END) - _CHECKSUM_BYTES))
        return snapshot.read().hex()


def revision_of(etcdutl: Path, file: Path) -> int:
    """etcdutl checks every page on its way, so this also proves the database sound."""
    command = [str(etcdutl), "snapshot", "status", "--write-out=json", str(file)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BadInputError(f"etcd cannot read the snapshot: {result.stderr.strip()[:500]}")
    return int(json.loads(result.stdout)["revision"])


def _named_after(prefix: bytes, window: bytes) -> Iterator[str]:
    at = window.find(prefix)
    while at >= 0:
        if name := _NAME.match(window, at + len(prefix)):
            yield name[1].decode()
        at = window.find(prefix, at + 1)
