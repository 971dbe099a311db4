"""Who can send to whom, on which ports, and whether an answer gets back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from ipaddress import IPv4Network
from itertools import pairwise, permutations

from sandbox.network.addresses import OPERATOR, ROUTER
from sandbox.network.paths import End, trace
from sandbox.network.topology import Interface, Service, Topology

INTERNET = End(block=IPv4Network(ROUTER))
"""The emulated account stands for AWS's public endpoints."""


@dataclass(frozen=True, kw_only=True)
class Passage:
    """The routes lead from `source` to `destination`."""

    source: IPv4Network
    destination: IPv4Network
    seen_as: IPv4Network
    """The source, after any translation."""
    services: frozenset[Service]
    """What the groups at both ends let the source open."""
    answered: bool
    """Whether the routes also lead back."""


def passages(topology: Topology) -> Iterator[Passage]:
    ends = _ends(topology)
    between = _Judge(topology).passage
    for source, destination in [*permutations(ends, 2), *((end, INTERNET) for end in ends)]:
        if passage := between(source, destination):
            yield passage

    if vpn := next(iter(topology.vpns.values()), None):
        for end in ends:
            admitted = all(
                any(map(end.block.subnet_of, ranges)) for ranges in (vpn.routed, vpn.authorized)
            )
            if admitted and (passage := between(_primary(vpn.interface), end)):
                yield replace(passage, source=IPv4Network(OPERATOR))


def _ends(topology: Topology) -> list[End]:
    """Every address and prefix. A prefix that a route or a rule cuts into is taken apart."""
    ranges = {
        *(r.destination for each in topology.subnets.values() for r in each.routes),
        *(r.destination for each in topology.attachments.values() for r in each.routes),
        *(r.peer for each in topology.groups.values() for r in each.inbound + each.outbound),
        *(block for each in topology.vpns.values() for block in each.routed + each.authorized),
    }
    ends: dict[IPv4Network, End] = {}
    for interface in topology.interfaces.values():
        for block in interface.blocks:
            cut = any(
                isinstance(r, IPv4Network) and r.prefixlen > block.prefixlen and r.subnet_of(block)
                for r in ranges
            )
            for piece in block.subnets(new_prefix=32) if cut else [block]:
                # VPCs may overlap, but the router gives an address to its first taker alone.
                ends.setdefault(piece, End(block=piece, interface=interface))
    return list(ends.values())


class _Judge:
    def __init__(self, topology: Topology) -> None:
        self._groups = topology.groups
        self._trace = cache(partial(trace, topology))

    def passage(self, source: End, destination: End) -> Passage | None:
        if not source.interface or source.interface is destination.interface:
            return None
        if not (path := self._trace(source.interface.subnet, destination)):
            return None
        senders = [source, *(_primary(nat.interface) for nat in path.nats)]
        outbound = self._allowed("outbound", source, destination, path.direct)
        inbound = self._allowed("inbound", destination, senders[-1], path.direct)
        return Passage(
            source=source.block,
            destination=destination.block,
            seen_as=senders[-1].block,
            services=frozenset(
                shared for out in outbound for in_ in inbound if (shared := out.shared_with(in_))
            ),
            answered=all(self._answers(b, a) for a, b in pairwise([*senders, destination])),
        )

    def _answers(self, receiver: End, sender: End) -> bool:
        if not receiver.interface:
            return True
        # A NAT gateway that did not see a request drops its answer.
        path = self._trace(receiver.interface.subnet, sender)
        return path is not None and not path.nats

    def _allowed(self, direction: str, own: End, peer: End, direct: bool) -> list[Service]:
        if not own.interface or own.interface.groups is None:
            return [Service()]
        peers_groups = (direct and peer.interface and peer.interface.groups) or ()
        return [
            rule.service
            for id_ in own.interface.groups
            if id_ in self._groups
            for rule in getattr(self._groups[id_], direction)
            if (
                rule.peer in peers_groups
                if isinstance(rule.peer, str)
                else peer.block.subnet_of(rule.peer)
            )
        ]


def _primary(interface: Interface) -> End:
    return End(block=interface.blocks[0], interface=interface)
