"""The recording rules: request rates and error shares by server and cluster, and GPU-hours."""

from infra.plan import signals
from infra.plan.monitor import Windows

# Failed Events mean that the events etcd is down, which has an alert of its own. Probes and
# scrapes are no one's requests, and /readyz answers 500 for that etcd cluster too.
_COUNTED = 'job="api", resource!="events", subresource!~"/?(healthz|livez|readyz|metrics).*"'


def recording_rules(windows: Windows) -> dict[str, str]:
    def rate(codes: str) -> str:
        series = f'apiserver_request_total{{{_COUNTED}, code=~"{codes}"}}'
        return f"sum by (instance) (rate({series}[{windows.rate}s]))"

    def server_share(codes: str) -> str:
        requests = signals.SERVER_REQUESTS
        # A code has no series until it is first given.
        return f"({rate(codes)} or 0 * {requests}) / ({requests} > 0)"

    def cluster_share(of_servers: str) -> str:
        return f"sum({of_servers} * {signals.SERVER_REQUESTS}) / {signals.REQUESTS}"

    rejected = f'rate(apiserver_flowcontrol_rejected_requests_total{{job="api"}}[{windows.rate}s])'
    hours = f"{windows.scrape} / 3600"  # rules are evaluated at that interval
    # In the order of evaluation.
    return {
        signals.SERVER_REQUESTS: rate(".*"),
        signals.SERVER_THROTTLED: server_share("429"),
        signals.SERVER_FAILED: server_share("5.."),
        signals.REQUESTS: f"sum({signals.SERVER_REQUESTS})",
        signals.THROTTLED: cluster_share(signals.SERVER_THROTTLED),
        signals.FAILED: cluster_share(signals.SERVER_FAILED),
        signals.REJECTED: f"sum by (priority_level, flow_schema, reason) ({rejected})",
        signals.GPU_HOURS: f"max without (instance, job) ({signals.GPUS}) * {hours}",
        signals.GPU_HOURS_USED: f"max without (instance, job) ({signals.GPUS_USED}) * {hours}",
    }
