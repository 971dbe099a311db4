"""Reads a cluster's logs bucket. It needs AWS alone: no host, no VPN and no stack."""

import gzip
import heapq
import json
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from operator import itemgetter
from typing import Any
from urllib.parse import urlencode

from botocore.config import Config

from infra.aws.account import PATIENT, LiveAccount
from infra.errors import BadInputError
from infra.plan.names import ClusterNames
from infra.protocol.logs import JOURNALS, OTHER_UNITS, PEOPLE, SYSTEM, SYSTEM_USERS, start_at
from infra.release.bucket import Bucket

_AT_ONCE = 16

Record = dict[str, Any]


class NoLogsError(BadInputError):
    pass


@dataclass(frozen=True, kw_only=True)
class ArchivedHost:
    id: str
    address: str
    name: str
    folder: str


class LogArchive:
    """Call its methods, and read what they give, within `plain_errors`."""

    def __init__(self, account: LiveAccount, names: ClusterNames) -> None:
        config = PATIENT.merge(Config(max_pool_connections=_AT_ONCE))
        self._s3 = account.session.client("s3", config=config)
        self._names, self._bucket = names, names.logs_bucket(account.id)

    def requests(
        self, since: datetime, user: str | None, damaged: Callable[[str], None]
    ) -> Iterator[Record]:
        """Audit events, oldest first. `damaged` is told of each line that a crash cut short."""
        folders = (PEOPLE, SYSTEM) if not user or user.startswith(SYSTEM_USERS) else (PEOPLE,)
        by_server = defaultdict(list)
        for folder in folders:
            for key in self._list(folder, "Contents[].Key", StartAfter=start_at(folder, since)):
                by_server[folder, key.split("_")[1]].append(key)
        start = f"{since:%Y-%m-%dT%H:%M:%S.%fZ}"

        def events(keys: list[str]) -> Iterator[Record]:
            for key, line in self._lines(pool, keys):
                try:
                    event = json.loads(line)
                except ValueError:
                    damaged(f"s3://{self._bucket}/{key}")
                    continue
                if event["stageTimestamp"] >= start and (not user or _is_by(event, user)):
                    yield event | {"host": key.split("_")[1]}

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            each_servers = map(events, by_server.values())
            yield from heapq.merge(*each_servers, key=itemgetter("stageTimestamp"))

    def record_shell(self, operator: str, host: str, command: Sequence[str]) -> None:
        """As an audit event, so that it stands among that person's requests."""
        now, id_ = datetime.now(UTC), uuid.uuid4().hex
        query = urlencode({"command": command}, doseq=True)
        event = {
            "auditID": id_,
            "stage": "RequestReceived",
            "stageTimestamp": f"{now:%Y-%m-%dT%H:%M:%S.%fZ}",
            "user": {"username": operator},
            "verb": "shell",
            "requestURI": f"/hosts/{host}?{query}".rstrip("?"),
        }
        key = f"{start_at(PEOPLE, now)}_operator_{id_[:16]}.jsonl.gz"
        Bucket(self._s3, self._bucket).create(key, gzip.compress(f"{json.dumps(event)}\n".encode()))

    def hosts(self) -> list[ArchivedHost]:
        found = []
        for folder in (each for role in self._folders(JOURNALS) for each in self._folders(role)):
            id_, address, name = folder.rpartition("/")[2].split("_", 2)
            found.append(ArchivedHost(id=id_, address=address, name=name, folder=folder))
        return found

    def journal(self, host: ArchivedHost, unit: str | None, lines: int) -> list[Record]:
        """Its latest entries, oldest first."""
        folders = {each.rpartition("/")[2]: each for each in self._folders(host.folder)}
        if unit:
            if (unit := unit.removesuffix(".service")) not in folders:
                own = ", ".join(sorted(folders.keys() - {OTHER_UNITS}))
                raise BadInputError(f"{host.id} shipped no lines of {unit}; try {own}")
            folders = {unit: folders[unit]}

        def latest(folder: str) -> list[Record]:
            days = reversed(self._folders(folder))
            keys = (key for day in days for key in reversed(self._list(day, "Contents[].Key")))
            found = (line for key in keys for line in reversed(self._read(key).splitlines()))
            return list(map(json.loads, islice(found, lines)))[::-1]

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            entries = list(heapq.merge(*pool.map(latest, folders.values()), key=itemgetter("time")))
        return entries[max(len(entries) - lines, 0) :]

    def _lines(self, pool: Executor, keys: list[str]) -> Iterator[tuple[str, bytes]]:
        """A few objects at a time, since a large cluster's day does not fit in memory."""
        for start in range(0, len(keys), _AT_ONCE):
            some = keys[start : start + _AT_ONCE]
            for key, packed in zip(some, pool.map(self._get, some), strict=True):
                yield from ((key, line) for line in gzip.decompress(packed).splitlines())

    def _read(self, key: str) -> bytes:
        return gzip.decompress(self._get(key))

    def _get(self, key: str) -> bytes:
        return self._s3.get_object(Bucket=self._bucket, Key=key)["Body"].read()

    def _folders(self, folder: str) -> list[str]:
        return [each[:-1] for each in self._list(folder, "CommonPrefixes[].Prefix", Delimiter="/")]

    def _list(self, folder: str, wanted: str, **options: Any) -> list[str]:
        listing = self._s3.get_paginator("list_objects_v2")
        pages = listing.paginate(Bucket=self._bucket, Prefix=f"{folder}/", **options)
        try:
            return list(filter(None, pages.search(wanted)))
        except self._s3.exceptions.NoSuchBucket:
            cluster = self._names.cluster
            raise NoLogsError(
                f"{self._names.fleet} has no logs of a cluster {cluster}; check its name and your "
                f"AWS profile, or run `pulumi up -s {cluster}`"
            ) from None


def archived_hosts(
    account: LiveAccount, clusters: Iterable[ClusterNames], wanted: str
) -> list[tuple[LogArchive, ArchivedHost]]:
    """Those that had this id, address or name."""
    found = []
    for archive in (LogArchive(account, names) for names in clusters):
        with suppress(NoLogsError):
            found += [(archive, h) for h in archive.hosts() if wanted in (h.id, h.address, h.name)]
    return found


def _is_by(event: Record, user: str) -> bool:
    names = (event.get(key, {}).get("username", "") for key in ("user", "impersonatedUser"))
    return any(user in name for name in names)
