"""The series that a monitor records. Dashboards and scripts query them, so the names stay."""

REQUESTS = "cluster:apiserver_requests:rate"
THROTTLED = "cluster:apiserver_429:ratio"
FAILED = "cluster:apiserver_5xx:ratio"

SERVER_REQUESTS = "instance:apiserver_requests:rate"
SERVER_THROTTLED = "instance:apiserver_429:ratio"
SERVER_FAILED = "instance:apiserver_5xx:ratio"

REJECTED = "flow_schema:apiserver_rejected:rate"

SEVERITIES = ("critical", "warning", "info")
"""The gravest first. The heartbeat, which always fires, has none of them."""
