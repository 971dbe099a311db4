"""What a monitor records and alerts on. Dashboards and scripts query these names, so they stay."""

from dataclasses import dataclass
from typing import Literal, get_args

REQUESTS = "cluster:apiserver_requests:rate"
THROTTLED = "cluster:apiserver_429:ratio"
FAILED = "cluster:apiserver_5xx:ratio"

SERVER_REQUESTS = "instance:apiserver_requests:rate"
SERVER_THROTTLED = "instance:apiserver_429:ratio"
SERVER_FAILED = "instance:apiserver_5xx:ratio"

REJECTED = "flow_schema:apiserver_rejected:rate"

GANG_SERIES = ("kubespoke_gang_bound_pods", "kubespoke_gang_pending_pods")
"""From our build of Coscheduling, or else from the gang controller."""

GPUS = "kubespoke_gpus"
GPUS_USED = "kubespoke_gpus_used"
GPU_HOURS = "pool:gpu_hours:sample"
GPU_HOURS_USED = "name:gpu_hours_used:sample"
"""The same two, times the hours between two of their samples. `sum_over_time` adds them up."""

HEARTBEAT = "Heartbeat"
"""The alert that fires while the monitor stores samples, evaluates rules and delivers alerts."""
FRESH_SCRAPES = 4
"""What is older than so many scrape intervals is not current."""

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[str, ...] = get_args(Severity)
"""The most severe first. The heartbeat has none of them."""

BACKUP_AGE = "time() - max(kubespoke_etcd_backup_timestamp_seconds > 0)"


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    expression: str
    seconds: int
    """How long the expression must hold."""
    summary: str
