"""Which backups to keep. Age counts from the newest one, so the newest always stays."""

from collections.abc import Sequence
from datetime import timedelta

from agent.etcd.backups.catalog import MANUAL, time_of

ALL_KEPT = timedelta(days=2)


def expired(names: Sequence[str], days: int) -> list[str]:
    """All of the last two days stay. Until `days` old, so do each day's first and manual ones."""
    if not names:
        return []
    newest = time_of(max(names))
    firsts = {time_of(name).date(): name for name in sorted(names, reverse=True)}.values()

    def stays(name: str) -> bool:
        lasting = name.endswith(MANUAL) or name in firsts
        limit = timedelta(days=days)
        return newest - time_of(name) <= (limit if lasting else min(limit, ALL_KEPT))

    return [name for name in names if not stays(name)]


def abandoned(snapshots: Sequence[str], names: Sequence[str]) -> list[str]:
    """Snapshots that never got a manifest, and that nobody can still be uploading."""
    if not names:
        return []
    before = time_of(max(names)) - timedelta(days=1)
    return [name for name in snapshots if name not in names and time_of(name) < before]
