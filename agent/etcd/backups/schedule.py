"""Every member watches the age of the newest backup, and the leader takes the next."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily, Metric

from agent.daemon import record
from agent.etcd.backups.retention import deletions
from agent.etcd.backups.taking import put_stamp, take_backup
from agent.etcd.client import Etcd, EtcdError
from agent.etcd.status import read_status
from infra.errors import KubespokeError
from infra.protocol.backups import Catalog, time_of


@dataclass(kw_only=True)
class Schedule:
    etcd: Etcd
    catalog: Catalog
    interval: int
    days: int
    newest: float | None = None
    """When the newest backup in the bucket was taken, or 0. None before the first check."""

    def tick(self) -> str | None:
        """The name of the backup that it took, if one was due."""
        names = self.catalog.names()
        self.newest = time_of(names[-1]).timestamp() if names else 0
        status = read_status(self.etcd, seconds=10)
        if not status.reads:
            raise EtcdError("etcd has no quorum")
        if status.leader != status.id:
            return None
        put_stamp(self.etcd, self.catalog.bucket)
        if time.time() - self.newest < self.interval:
            return None
        name = take_backup(self.etcd, self.catalog, manual=False).name
        self.newest = time_of(name).timestamp()
        record("backup", name=name)
        self._prune()  # only after a success: while backups fail, none is deleted
        return name

    def _prune(self) -> None:
        names, backups = self.catalog.names(), []
        for name in names:
            try:
                backups.append(self.catalog.read(name))
            except KubespokeError as error:
                # There is no telling whose it is.
                record("backup-kept", name=name, reason=str(error))
        orphans = sorted(set(self.catalog.names("snapshots")) - set(names))
        for name, reason in deletions(backups, orphans, self.days).items():
            self.catalog.delete(name)
            record("backup-deleted", name=name, reason=reason)

    def metrics(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            "kubespoke_etcd_backup_interval_seconds", "Time between backups", self.interval
        )
        if self.newest is not None:
            yield GaugeMetricFamily(
                "kubespoke_etcd_backup_timestamp_seconds", "When the newest was taken", self.newest
            )
