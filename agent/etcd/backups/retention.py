"""Which backups to delete, and why. Age counts from the newest one, so the newest always stays."""

from collections.abc import Sequence
from datetime import timedelta

from infra.protocol.backups import MANUAL, Backup, histories, time_of

ALL_KEPT = timedelta(days=2)
LAST_KEPT = 3


def deletions(backups: Sequence[Backup], orphans: Sequence[str], days: int) -> dict[str, str]:
    """By name, oldest first, the reason for each. `orphans` are snapshots with no manifest.

    Nothing from before the current history goes until that is `days` old itself: it may be an empty
    etcd that waits to be restored, or a restore that someone will want to undo.
    """
    if not (found := histories(backups)):
        return {}
    *earlier, current = found
    began, newest = (time_of(each.name) for each in (current[0], current[-1]))
    settled = newest - began > timedelta(days=days)
    reasons = dict.fromkeys(expired([each.name for each in current], days), "expired")
    for history in earlier if settled else ():
        reasons |= dict.fromkeys(_superseded(history), "of an earlier etcd cluster, not its last")
    for name in orphans:
        # Within a day, someone may still be uploading it.
        if time_of(name) < newest - timedelta(days=1) and (settled or time_of(name) > began):
            reasons[name] = "a snapshot with no manifest"
    for first, *_ in found[1:]:
        if first.origin is None:
            # Its low revision may be all that tells its history from the one before.
            reasons.pop(first.name, None)
    return dict(sorted(reasons.items()))


def expired(names: Sequence[str], days: int) -> list[str]:
    """Of one history. All of the last two days stay. Until `days` old, so do each day's first and
    manual ones."""
    newest = time_of(max(names))
    firsts = {time_of(name).date(): name for name in sorted(names, reverse=True)}.values()

    def stays(name: str) -> bool:
        lasting = name.endswith(MANUAL) or name in firsts
        limit = timedelta(days=days)
        return newest - time_of(name) <= (limit if lasting else min(limit, ALL_KEPT))

    return [name for name in names if not stays(name)]


def _superseded(history: Sequence[Backup]) -> list[str]:
    """All but its last few and its last manual one, which stay for good."""
    names = [each.name for each in history]
    manual = [name for name in names if name.endswith(MANUAL)]
    return [name for name in names[:-LAST_KEPT] if name not in manual[-1:]]
