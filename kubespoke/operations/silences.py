"""Keeping an alert from its receivers for a while. It goes on firing, and `status` shows it."""

import re
from difflib import get_close_matches

from control_plane.monitor.alerts import alerts
from infra.errors import BadInputError
from infra.plan.cluster import ClusterPlan
from infra.plan.signals import HEARTBEAT

_SECONDS = {"m": 60, "h": 3600, "d": 86400}
_LONGEST = 30 * _SECONDS["d"]


def silence_labels(plan: ClusterPlan, alert: str, host: str | None) -> dict[str, str]:
    known = {each.name.lower(): each.name for each in alerts(plan) if each.name != HEARTBEAT}
    if alert.lower() not in known:
        close = get_close_matches(alert.lower(), known, n=3) or known
        raise BadInputError(
            f"{alert!r} is no alert that can be silenced; "
            f"name one such as {', '.join(known[each] for each in close)}"
        )
    return {"alertname": known[alert.lower()]} | ({"instance": host} if host else {})


def silence_seconds(duration: str) -> int:
    found = re.fullmatch(r"([1-9][0-9]{0,5})([mhd])", duration)
    if not found or (seconds := int(found[1]) * _SECONDS[found[2]]) > _LONGEST:
        raise BadInputError(f"--for {duration}: write 1m to 30d, such as 45m, 2h or 7d")
    return seconds
