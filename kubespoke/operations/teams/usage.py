"""GPU-hours, from the monitor's samples."""

from typing import Any

from infra.plan.signals import GPU_HOURS, GPU_HOURS_USED
from kubespoke.operations.clients.prometheus import Metrics

Row = dict[str, Any]

BY = {
    "team": ("team", "pool"),
    "person": ("user", "team", "pool"),
    "job": ("namespace", "name", "user", "team", "pool"),
}
STATES = ("used", "idle", "spare", "broken")
COLUMNS = {by: (*labels, "gpu_hours") for by, labels in BY.items()} | {"pool": ("pool", *STATES)}


def usage(metrics: Metrics, by: str, seconds: int) -> list[Row]:
    """The largest first."""
    if by == "pool":
        return _of_pools(metrics, seconds)
    labels = BY[by]
    query = f"sum by ({', '.join(labels)}) (sum_over_time({GPU_HOURS_USED}[{seconds}s]))"
    return [
        {label: each.labels.get(label, "") for label in labels}
        | {"gpu_hours": round(each.value, 2)}
        for each in sorted(metrics.query(query), key=lambda each: -each.value)
    ]


def _of_pools(metrics: Metrics, seconds: int) -> list[Row]:
    rows: dict[str, Row] = {}
    for each in metrics.query(f"sum by (pool, state) (sum_over_time({GPU_HOURS}[{seconds}s]))"):
        pool = each.labels.get("pool", "")
        row = rows.setdefault(pool, {"pool": pool, **dict.fromkeys(STATES, 0.0)})
        row[each.labels["state"]] = round(each.value, 2)
    return sorted(rows.values(), key=lambda row: -row["used"])
