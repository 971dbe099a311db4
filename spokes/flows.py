"""Every connection that may be opened in a spoke. The security groups allow these and no other."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network

from control_plane.monitor.scrapes import scraped_ports
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import control_plane


@dataclass(frozen=True)
class Flow:
    source: str
    target: str
    port: int | None
    """A TCP port, or None for every port of every protocol."""
    purpose: str
    last_port: int | None = None
    """For a range that starts at `port`."""


def groups(plan: ClusterPlan) -> Iterator[str]:
    yield from ("balancer", *(role.name for role in control_plane(plan)), "node")
    if _mounts_efs(plan):
        yield "efs"
    if plan.pools:  # FSx wants its security group before it gives a name to mount
        yield "lustre"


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
        for role in control_plane(plan):
            yield Flow(people, role.name, ports.AGENT, "Operators command the agent")
        yield Flow(people, "monitor", ports.PROMETHEUS, "People and Grafana read metrics")
    for role in control_plane(plan):
        yield Flow(role.name, "aws", ports.HTTPS, "The release, and the AWS APIs that it may call")
        if role.joins:
            yield Flow(role.name, "balancer", ports.ISSUER, "It gets its certificates")
        if role.nlb:
            yield Flow("balancer", role.name, role.nlb.target, "Requests")
            yield Flow("balancer", role.name, role.nlb.probe, "Readiness probes")
    yield from _FROM_INSIDE
    yield from _OF_NODES
    if plan.addons.enforces_network_policy:
        yield Flow("node", "balancer", ports.POLICY_CACHE, "Nodes read the policy cache")
        yield Flow("balancer", "api", ports.POLICY_CACHE, "Reads of the policy cache")
    if plan.cache:
        yield Flow("node", "balancer", ports.CACHE, "Nodes and pods reach the cache")
        yield Flow("cache", "balancer", ports.API_BALANCER, "The cache follows the API")
    for target, port, purpose in scraped_ports(plan):
        yield Flow("monitor", target, port, purpose)
    for port in plan.monitor.receiver_ports:
        yield Flow("monitor", "aws", port, "Receivers of alerts")
    if _mounts_efs(plan):
        yield Flow("node", "efs", ports.NFS, "Shared filesystems")
    # Lustre's servers also connect to their clients, and to each other.
    for source, target in _OF_LUSTRE if plan.pools else ():
        yield Flow(source, target, ports.LUSTRE, "Lustre")
        yield Flow(source, target, ports.LUSTRE_RANGE[0], "Lustre", ports.LUSTRE_RANGE[1])


def _mounts_efs(plan: ClusterPlan) -> bool:
    return any(pool.efs for pool in plan.pools)


_OF_LUSTRE = (("node", "lustre"), ("lustre", "node"), ("lustre", "lustre"))

_FROM_INSIDE = (
    Flow("balancer", "api", ports.ISSUER, "Sign-in requests and their probes"),
    Flow("api", "etcd", ports.ETCD_CLIENT, "Objects"),
    Flow("api", "events-etcd", ports.ETCD_CLIENT, "Events"),
    Flow("etcd", "etcd", ports.ETCD_PEER, "Raft"),
    Flow("events-etcd", "events-etcd", ports.ETCD_PEER, "Raft"),
    Flow("etcd", "etcd", ports.ETCD_CLIENT, "etcdctl on one member asks the others"),
    Flow("events-etcd", "events-etcd", ports.ETCD_CLIENT, "etcdctl on one member asks the others"),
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
