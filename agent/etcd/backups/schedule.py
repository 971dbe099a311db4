"""Every member watches the age of the newest backup, and the leader takes the next."""

import time
from dataclasses import dataclass

from agent.etcd.backups.catalog import Catalog, time_of
from agent.etcd.backups.retention import abandoned, expired
from agent.etcd.backups.taking import put_stamp, take_backup
from agent.etcd.client import Etcd, EtcdError
from agent.etcd.status import read_status


@dataclass(kw_only=True)
class Schedule:
    etcd: Etcd
    catalog: Catalog
    interval: int
    days: int
    newest: float | None = None
    """When the newest backup in the bucket was taken, or 0. None until we have looked."""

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
        # Only after a success: while backups fail, none is deleted.
        names.append(name)
        for old in expired(names, self.days) + abandoned(self.catalog.names("snapshots"), names):
            self.catalog.delete(old)
        return name

    def metrics(self) -> str:
        gauges = {"interval_seconds": self.interval, "timestamp_seconds": self.newest}
        return "".join(
            f"# TYPE kubespoke_etcd_backup_{name} gauge\nkubespoke_etcd_backup_{name} {value:.0f}\n"
            for name, value in gauges.items()
            if value is not None
        )
