"""Every connection that a monitor opens."""

from collections.abc import Iterator

from infra.plan import ports
from infra.plan.cluster import ClusterPlan


def monitor_connections(plan: ClusterPlan) -> Iterator[tuple[str, int, str]]:
    """The target, the port and the purpose."""
    yield "balancer", ports.ISSUER, "The monitor gets its certificates"
    yield "aws", ports.HTTPS, "The release, discovery, SNS and receivers"
    for port in plan.monitor.receiver_ports:
        yield "aws", port, "Receivers of alerts"
    yield "api", ports.API_SERVER, "Metrics of the API server"
    yield "api", ports.API_PROBE, "Readiness of the API server"
    yield "api", ports.CONTROLLER_MANAGER, "Metrics of the controller manager"
    yield "api", ports.SCHEDULER, "Metrics of the scheduler"
    yield "api", ports.AGENT_METRICS, "Who watches Endpoints"
    if plan.native_gangs:
        yield "api", ports.GANG_METRICS, "Gangs that are partly bound"
    yield "etcd", ports.AGENT_METRICS, "The age of backups"
    for store in ("etcd", "events-etcd"):
        yield store, ports.ETCD_METRICS, "Metrics of etcd"
        # It holds no certificate that etcd would take, so it gets no further than the handshake.
        yield store, ports.ETCD_CLIENT, "The certificate that etcd serves"
    for role in ("api", "etcd", "events-etcd", *(["cache"] if plan.cache else [])):
        yield role, ports.LOG_METRICS, "Whether logs are shipped"
    yield "node", ports.NODE_EXPORTER, "Metrics of nodes"
    yield "node", ports.KUBELET, "The certificate that kubelet serves"
