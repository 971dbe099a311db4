"""Who can send to whom, on which ports, and whether an answer gets back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from ipaddress import IPv4Network
from itertools import pairwise, permutations, starmap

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
    s3_only: bool = False
    """It leads through a gateway endpoint, and so to none of AWS's other services."""


def passages(topology: Topology) -> Iterator[Passage]:
    ends = _ends(topology)
    judge = _Judge(topology)
    between = judge.passage
    yield from filter(None, starmap(between, permutations(ends, 2)))
    yield from filter(None, map(judge.to_aws, ends))

    # AWS picks any subnet that works. The oldest keeps a client where it is as others are added.
    working = (vpn for vpn in topology.vpns.values() if vpn.interface.subnet in topology.subnets)
    if vpn := next(working, None):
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
        self._with_endpoint = {id_ for id_, each in topology.subnets.items() if each.s3_endpoint}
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

    def to_aws(self, source: End) -> Passage | None:
        """Through a NAT gateway, or failing that to S3 alone, through its endpoint."""
        passage = self.passage(source, INTERNET)
        has_endpoint = source.interface and source.interface.subnet in self._with_endpoint
        if (passage and passage.answered) or not has_endpoint:
            return passage
        return Passage(
            source=source.block,
            destination=INTERNET.block,
            seen_as=source.block,
            services=frozenset(self._allowed("outbound", source, INTERNET, direct=False)),
            answered=True,
            s3_only=True,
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
