"""Follows one packet from route table to route table."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Network

from sandbox.network.topology import LOCAL, Interface, Nat, Route, Subnet, Topology

MOST_HOPS = 16  # routes may form a loop


@dataclass(frozen=True, kw_only=True)
class End:
    """One address or prefix, and the interface that has it. The internet's have none."""

    block: IPv4Network
    interface: Interface | None = None


@dataclass(frozen=True, kw_only=True)
class Path:
    nats: tuple[Nat, ...]
    direct: bool
    """Within a VPC or over a peering, which is as far as a reference to a group holds."""


def trace(topology: Topology, start: str, end: End) -> Path | None:
    """How a packet from the subnet `start` gets to `end`, if it does."""
    goal = topology.subnets.get(end.interface.subnet) if end.interface else None
    here = sender = topology.subnets.get(start)
    nats: tuple[Nat, ...] = ()
    for hop in range(MOST_HOPS):
        if not (here and sender and (target := _choose(here.routes, end.block))):
            return None
        # Peerings and internet gateways take only packets whose source is in their own VPC.
        native = sender.vpc == here.vpc
        if target == LOCAL:
            arrives = goal is not None and goal.vpc == here.vpc
        elif target in topology.peerings:
            arrives = native and goal is not None
            arrives &= topology.peerings[target] == {here.vpc, goal and goal.vpc}
        elif target in topology.internet_gateways:
            arrives = not end.interface and native and bool(nats) and nats[-1].public
            arrives &= topology.internet_gateways[target] == here.vpc
        elif nat := topology.nats.get(target):
            nats += (nat,)
            here = sender = topology.subnets.get(nat.interface.subnet)
            continue
        else:
            here = _cross(topology, target, here, end.block)
            continue
        return Path(nats=nats, direct=hop == 0) if arrives else None
    return None


def _choose(routes: Iterable[Route], block: IPv4Network) -> str | None:
    matching = (route for route in routes if block.subnet_of(route.destination))
    best = max(matching, key=lambda route: route.destination.prefixlen, default=None)
    return best.target if best else None


def _cross(topology: Topology, gateway: str, here: Subnet, block: IPv4Network) -> Subnet | None:
    """The subnet in which a packet comes out of a transit gateway."""

    def by_zone(ids: Iterable[str]) -> dict[str, Subnet]:
        return {subnet.zone: subnet for id_ in ids if (subnet := topology.subnets.get(id_))}

    attachments = topology.attachments
    way_in = next(
        (a for a in attachments.values() if (a.gateway, a.vpc) == (gateway, here.vpc)), None
    )
    if not way_in or here.zone not in by_zone(way_in.subnets):
        return None
    if not (way_out := attachments.get(_choose(way_in.routes, block) or "")):
        return None
    # A packet stays in its zone where it can.
    exits = by_zone(way_out.subnets)
    return exits.get(here.zone) or next(iter(exits.values()), None)
