"""What people in the hub must reach, a cluster's API, and what they must not, etcd's own ports."""

from collections.abc import Iterator
from typing import get_args

from infra.plan import ports
from infra.plan.addresses import EtcdName
from kubespoke.operations.isolation import causes
from kubespoke.operations.isolation.causes import RESTORE
from kubespoke.operations.isolation.connections import Direction, Hosts, Leg, Network
from kubespoke.operations.isolation.report import HUB, Case, Cause, Verdict
from kubespoke.operations.isolation.snapshot import Subnet, Vpc, VpnEndpoint
from kubespoke.operations.isolation.spans import Spans, port_names, union
from kubespoke.operations.isolation.spans import ports as port_range

_API_PORTS = (ports.API_BALANCER, ports.ISSUER)
_ETCD_PORTS = (ports.ETCD_CLIENT, ports.ETCD_PEER, ports.ETCD_METRICS)

_Faults = Iterator[tuple[Cause, Verdict]]


class WayIn:
    def __init__(self, network: Network, hub: Vpc, *, vpn: bool, offices: Spans) -> None:
        self._network, self._hub, self._vpn, self._offices = network, hub, vpn, offices
        self._label = network.snapshot.label
        self._endpoints = [each for each in network.snapshot.endpoints if each.vpc == hub.id]

    def to_api(self, name: str, vpc: Vpc, balancer_name: str) -> list[Case]:
        network = self._network
        own = f"ELB net/{balancer_name}/"
        balancer = network.alike(
            i for i in network.interfaces[vpc.id] if i.description.startswith(own)
        )
        if not balancer:
            faults = [_missing("balancer", "The cluster has no API load balancer")]
        elif self._endpoints:
            # One endpoint that works is enough, since the hub may have others for other purposes.
            faults = min((list(self._by_vpn(e, balancer)) for e in self._endpoints), key=len)
        elif self._vpn:
            faults = [_missing("vpn", "The hub has no Client VPN endpoint", self._hub.id)]
        else:
            subnets = network.router.subnets_of(self._hub.id)
            tried = [list(self._connect(Hosts(s, (), s.addresses), balancer)) for s in subnets]
            # Attachment subnets are meant to lead nowhere, so their faults would mislead.
            links = {id_ for each in network.snapshot.attachments for id_ in each.subnets}
            usable = [t for s, t in zip(subnets, tried, strict=True) if s.id not in links or not t]
            nowhere = [_missing("subnet", "The hub has no subnet for people", self._hub.id)]
            faults = min(usable, key=len, default=nowhere)
        return [Case(cause, "api", HUB, name, verdict) for cause, verdict in dict.fromkeys(faults)]

    def to_etcd(self, name: str, vpc: Vpc) -> Iterator[Case]:
        """The hub has routes to every host, so only the members' own groups count."""
        network = self._network
        members = network.alike(
            i for i in network.interfaces[vpc.id] if i.role in get_args(EtcdName)
        )
        if not members:
            cause, _ = _missing("etcd", "No interface of the cluster is tagged as etcd's")
            yield Case(cause, "etcd", HUB, name, "unproven")
        people, own = self._hub.addresses | self._offices, union(map(_tcp, _ETCD_PORTS))
        for group in dict.fromkeys(group for hosts in members for group in hosts.groups):
            if opened := network.ports((group,), "in", people) & own:
                cause = Cause(
                    "open etcd",
                    f"The group {self._label(group)} opens etcd's own ports to the hub or offices.",
                    f"Revoke that inbound rule of {group}.",
                    (group,),
                )
                yield Case(cause, "etcd", HUB, name, "open", port_names(opened))

    def _by_vpn(self, endpoint: VpnEndpoint, balancer: list[Hosts]) -> _Faults:
        network, vpn = self._network, f"The Client VPN endpoint {self._label(endpoint.id)}"
        wanted = union(hosts.addresses for hosts in balancer)
        if not endpoint.routes:
            yield _missing("vpn association", f"{vpn} is associated with no subnet", endpoint.id)
        if wanted - endpoint.authorized:
            text = f"{vpn} has no authorization rule for the cluster"
            yield _missing("vpn rule", text, endpoint.id)
        own = [i for i in network.interfaces[self._hub.id] if endpoint.id in i.description]
        # A client lands in any one of the subnets, so each of them must work.
        for id_, routed in endpoint.routes.items():
            if wanted - routed:
                text = f"{vpn} has no route to the cluster through {self._label(id_)}"
                yield _missing("vpn route", text, endpoint.id, id_)
            subnet = network.router.subnets[id_]
            sources = union(i.addresses for i in own if i.subnet == id_) or subnet.addresses
            yield from self._connect(Hosts(subnet, endpoint.groups, sources), balancer)

    def _connect(self, sender: Hosts, balancer: list[Hosts]) -> _Faults:
        """Any of the NLB's addresses may be the one that DNS gives, so each must work."""
        network = self._network
        reach = network.router.sent_from(sender.subnet)
        for receiver in balancer:
            vpc, wanted = receiver.subnet.vpc, receiver.addresses
            paths = [path for path in reach.into(vpc) if path.addresses & wanted]
            if lost := wanted - union(path.addresses for path in paths):
                yield self._dead_end(sender.subnet, lost, "the cluster")
            yield from self._closed(sender.groups, "out", wanted, "the cluster")
            for path in paths:
                legs = network.way_back(sender, path, receiver)
                yield from self._closed(receiver.groups, "in", legs[0].addresses, "the hub")
                yield from self._unanswered(legs)

    def _unanswered(self, legs: list[Leg]) -> _Faults:
        for start, vpc, wanted in legs:
            if lost := wanted - self._network.router.sent_from(start).replies_to(vpc):
                yield self._dead_end(start, lost, "the hub")

    def _closed(self, groups: tuple[str, ...], way: Direction, peers: Spans, who: str) -> _Faults:
        for port in _API_PORTS:
            if peers - self._network.peers(groups, way, _tcp(port)):
                named = ", ".join(map(self._label, groups))
                rule = f"tcp/{port} {'in from' if way == 'in' else 'out to'} {who}"
                yield _missing("rule", f"No rule of {named} lets {rule}", *groups)

    def _dead_end(self, start: Subnet, lost: Spans, goal: str) -> tuple[Cause, Verdict]:
        snapshot = self._network.snapshot
        for path, end, *_ in self._network.router.sent_from(start).trips:
            if path.addresses & lost:
                if end.unproven:
                    return causes.of_doubt(snapshot, path, end), "unproven"
                return causes.of_dead_end(snapshot, path, end, goal), "unreachable"
        text = f"The routes from {self._label(start.id)} to {goal} go round in a loop."
        return Cause("loop", text, "Delete the route that leads back.", (start.id,)), "unreachable"


def _missing(kind: str, text: str, *resources: str) -> tuple[Cause, Verdict]:
    return Cause(f"missing {kind}", f"{text}.", f"Add it; {RESTORE}.", resources), "unreachable"


def _tcp(port: int) -> Spans:
    return port_range("tcp", port, port)
