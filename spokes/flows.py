"""Every connection that may be opened in a spoke. The security groups allow these and no other."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network

from control_plane.monitor.connections import monitor_connections
from infra.plan import ports
from infra.plan.cluster import ClusterPlan


@dataclass(frozen=True)
class Flow:
    source: str
    target: str
    port: int | None
    """A TCP port, or None for every port of every protocol."""
    purpose: str


def groups(plan: ClusterPlan) -> Iterator[str]:
    yield from ("balancer", *_control_hosts(plan), "node")
    if _mounts_efs(plan):
        yield "efs"


def ways_in(plan: ClusterPlan) -> dict[str, IPv4Network]:
    """Where people come from. The VPN's clients appear with addresses of the hub."""
    return {"hub": plan.hub_cidr} | {f"office-{cidr}": cidr for cidr in plan.office_cidrs}


def ranges(plan: ClusterPlan) -> dict[str, IPv4Network]:
    """The ends of flows that are no group of this spoke."""
    # AWS publishes no fixed addresses for EC2 and Secrets Manager.
    return ways_in(plan) | dict.fromkeys(("aws", "anywhere"), IPv4Network("0.0.0.0/0"))


def flows(plan: ClusterPlan) -> Iterator[Flow]:
    for people in ways_in(plan):
        yield Flow(people, "balancer", ports.API_BALANCER, "People reach the API")
        yield Flow(people, "balancer", ports.ISSUER, "People sign in")
        yield Flow(people, "node", None, "People reach nodes and pods")
        for hosts in _control_hosts(plan):
            yield Flow(people, hosts, ports.AGENT, "Operators command the agent")
        yield Flow(people, "monitor", ports.PROMETHEUS, "People and Grafana read metrics")
    yield from _FROM_INSIDE
    yield from _OF_NODES
    if plan.cache:
        yield from _OF_THE_CACHE
    for target, port, purpose in monitor_connections(plan):
        yield Flow("monitor", target, port, purpose)
    if _mounts_efs(plan):
        yield Flow("node", "efs", ports.NFS, "Shared filesystems")


def _control_hosts(plan: ClusterPlan) -> list[str]:
    return ["api", "etcd", "events-etcd", "monitor", *(["cache"] if plan.cache else [])]


def _mounts_efs(plan: ClusterPlan) -> bool:
    return any(pool.efs for pool in plan.pools)


_FROM_INSIDE = (
    Flow("balancer", "api", ports.API_SERVER, "API requests"),
    Flow("balancer", "api", ports.API_PROBE, "Readiness probes"),
    Flow("balancer", "api", ports.ISSUER, "Sign-in requests and their probes"),
    Flow("api", "etcd", ports.ETCD_CLIENT, "Objects"),
    Flow("api", "events-etcd", ports.ETCD_CLIENT, "Events"),
    Flow("etcd", "etcd", ports.ETCD_PEER, "Raft"),
    Flow("events-etcd", "events-etcd", ports.ETCD_PEER, "Raft"),
    Flow("etcd", "etcd", ports.ETCD_CLIENT, "etcdctl on one member asks the others"),
    Flow("events-etcd", "events-etcd", ports.ETCD_CLIENT, "etcdctl on one member asks the others"),
    Flow("api", "aws", ports.HTTPS, "The release and keys"),
    Flow("etcd", "aws", ports.HTTPS, "The release, keys and data volume"),
    Flow("events-etcd", "aws", ports.HTTPS, "The release, keys and data volume"),
)

# Pods have their node's group.
_OF_NODES = (
    Flow("node", "balancer", ports.API_BALANCER, "Kubelets reach the API"),
    Flow("node", "balancer", ports.ISSUER, "Nodes join"),
    Flow("node", "api", ports.API_SERVER, "Pods reach the API by its Service"),
    Flow("api", "node", None, "Logs, exec, webhooks and aggregated APIs"),
    # EFA needs both of these rules to name the group itself.
    Flow("node", "node", None, "Pods reach each other"),
    Flow("node", "anywhere", None, "Images, packages and data"),
)

_OF_THE_CACHE = (
    Flow("node", "balancer", ports.CACHE, "Nodes and pods reach the cache"),
    Flow("balancer", "cache", ports.CACHE, "Lists and watches"),
    Flow("balancer", "cache", ports.AGENT_METRICS, "Readiness probes"),
    Flow("monitor", "cache", ports.AGENT_METRICS, "Metrics of the cache"),
    Flow("cache", "balancer", ports.API_BALANCER, "The cache follows the API"),
    Flow("cache", "balancer", ports.ISSUER, "The cache gets its certificates"),
    Flow("cache", "aws", ports.HTTPS, "The release"),
)
