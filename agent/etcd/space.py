"""Tasks that reclaim etcd's free space."""

from agent.boot.host import Host
from agent.etcd.client import Etcd, EtcdError
from infra.waiting import poll

SLOW_SECONDS = 1800
SETTLE_SECONDS = 120


def compact(host: Host) -> None:
    """Drops all history, on every member. Watchers that are behind must list again."""
    etcd = Etcd(host.root, host.address)
    revision = etcd.call("kv/range", key="AA==")["header"]["revision"]
    try:
        etcd.call("kv/compaction", revision=revision, physical=True, seconds=SLOW_SECONDS)
    except EtcdError as error:
        if "has been compacted" not in str(error):
            raise


def defragment(host: Host) -> None:
    etcd = Etcd(host.root, host.address)
    _await_compaction(etcd)
    etcd.call("maintenance/defragment", seconds=SLOW_SECONDS)


def disarm(host: Host) -> None:
    """Only the quota's alarm. That for corruption must stay until its member is replaced."""
    etcd = Etcd(host.root, host.address)
    for alarm in etcd.call("maintenance/alarm", action="GET").get("alarms", []):
        if alarm["alarm"] == "NOSPACE":
            etcd.call("maintenance/alarm", action="DEACTIVATE", **alarm)


def _await_compaction(etcd: Etcd) -> None:
    """Only the member that was asked says when it is done. The others show it by their size."""
    before = None
    for _ in poll(SETTLE_SECONDS, 0.5):
        used = int(etcd.call("maintenance/status")["dbSizeInUse"])
        if before is not None and used >= before:
            return
        before = used
