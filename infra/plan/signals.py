"""The series that a monitor records. Dashboards and scripts query them, so the names stay."""

from typing import Literal, get_args

REQUESTS = "cluster:apiserver_requests:rate"
THROTTLED = "cluster:apiserver_429:ratio"
FAILED = "cluster:apiserver_5xx:ratio"

SERVER_REQUESTS = "instance:apiserver_requests:rate"
SERVER_THROTTLED = "instance:apiserver_429:ratio"
SERVER_FAILED = "instance:apiserver_5xx:ratio"

REJECTED = "flow_schema:apiserver_rejected:rate"

HEARTBEAT = "Heartbeat"
"""The alert that fires while the monitor stores samples, evaluates rules and delivers alerts."""
FRESH_SCRAPES = 4
"""What is older than so many scrape intervals is not current."""

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[str, ...] = get_args(Severity)
"""The gravest first. The heartbeat has none of them."""
