"""Keeping an alert from its receivers for a while. It goes on firing, and `status` shows it."""

from difflib import get_close_matches

from control_plane.monitor.alerts import alerts
from infra.errors import BadInputError
from infra.plan.cluster import ClusterPlan
from infra.plan.signals import HEARTBEAT


def silence_labels(plan: ClusterPlan, alert: str, host: str | None) -> dict[str, str]:
    known = {each.name.lower(): each.name for each in alerts(plan) if each.name != HEARTBEAT}
    if alert.lower() not in known:
        close = get_close_matches(alert.lower(), known, n=3) or known
        raise BadInputError(
            f"{alert!r} is no alert that can be silenced; "
            f"name one such as {', '.join(known[each] for each in close)}"
        )
    return {"alertname": known[alert.lower()]} | ({"instance": host} if host else {})
