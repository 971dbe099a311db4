"""Every connection that may be opened in a spoke. The security groups allow these and no other."""

from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network

from infra.plan import ports
from infra.plan.cluster import ClusterPlan

_CONTROL_HOSTS = ("api", "etcd", "events-etcd")
GROUPS = ("balancer", *_CONTROL_HOSTS, "node")


@dataclass(frozen=True)
class Flow:
    source: str
    target: str
    port: int | None
    """A TCP port, or None for every port of every protocol."""
    purpose: str


def ways_in(plan: ClusterPlan) -> dict[str, IPv4Network]:
    """Where people come from. The VPN's clients appear with addresses of the hub."""
    return {"hub": plan.hub_cidr} | {f"office-{cidr}": cidr for cidr in plan.office_cidrs}


def ranges(plan: ClusterPlan) -> dict[str, IPv4Network]:
    """The ends of flows that are no group of this spoke."""
    # AWS publishes no fixed addresses for EC2 and Secrets Manager.
    return ways_in(plan) | {"aws": IPv4Network("0.0.0.0/0")}


def flows(plan: ClusterPlan) -> Iterator[Flow]:
    for people in ways_in(plan):
        yield Flow(people, "balancer", ports.API_BALANCER, "People reach the API")
        yield Flow(people, "balancer", ports.ISSUER, "People sign in")
        yield Flow(people, "node", None, "People reach nodes and pods")
        for hosts in _CONTROL_HOSTS:
            yield Flow(people, hosts, ports.AGENT, "Operators command the agent")
    yield from _FROM_INSIDE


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
