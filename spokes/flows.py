"""Every connection that may be opened in a spoke. The security groups allow these and no other."""

from dataclasses import dataclass
from ipaddress import IPv4Network

from infra.plan import ports
from infra.plan.cluster import ClusterPlan

GROUPS = ("balancer", "api", "etcd", "events-etcd")


@dataclass(frozen=True)
class Flow:
    source: str
    target: str
    port: int
    purpose: str


def ranges(plan: ClusterPlan) -> dict[str, IPv4Network]:
    """The ends of flows that are no group of this spoke."""
    # AWS publishes no fixed addresses for EC2 and Secrets Manager.
    return {"hub": plan.hub_cidr, "aws": IPv4Network("0.0.0.0/0")}


FLOWS = (
    Flow("hub", "balancer", ports.API_BALANCER, "People reach the API"),
    Flow("balancer", "api", ports.API_SERVER, "API requests"),
    Flow("balancer", "api", ports.API_PROBE, "Readiness probes"),
    Flow("api", "etcd", ports.ETCD_CLIENT, "Objects"),
    Flow("api", "events-etcd", ports.ETCD_CLIENT, "Events"),
    Flow("etcd", "etcd", ports.ETCD_PEER, "Raft"),
    Flow("events-etcd", "events-etcd", ports.ETCD_PEER, "Raft"),
    Flow("api", "aws", ports.HTTPS, "The release and keys"),
    Flow("etcd", "aws", ports.HTTPS, "The release, keys and data volume"),
    Flow("events-etcd", "aws", ports.HTTPS, "The release, keys and data volume"),
)
