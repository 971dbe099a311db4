"""The series that a monitor records. Dashboards and scripts query them, so the names stay."""

from typing import Literal, get_args

REQUESTS = "cluster:apiserver_requests:rate"
THROTTLED = "cluster:apiserver_429:ratio"
FAILED = "cluster:apiserver_5xx:ratio"

SERVER_REQUESTS = "instance:apiserver_requests:rate"
SERVER_THROTTLED = "instance:apiserver_429:ratio"
SERVER_FAILED = "instance:apiserver_5xx:ratio"

REJECTED = "flow_schema:apiserver_rejected:rate"

Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[str, ...] = get_args(Severity)
"""The gravest first. The heartbeat, which always fires, has none of them."""
