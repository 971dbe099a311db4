"""Sets of addresses and of ports, kept as ranges so that a /8 costs no more than a /32."""

from bisect import bisect_right
from collections.abc import Iterable
from ipaddress import IPv4Network
from operator import itemgetter
from typing import NamedTuple

_END = 1 << 32
_PORTS = 1 << 16
_PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17}


class Spans(NamedTuple):
    ranges: tuple[tuple[int, int], ...] = ()
    """Half-open, in order, and never touching."""

    @staticmethod
    def of(ranges: Iterable[tuple[int, int]]) -> "Spans":
        merged: list[tuple[int, int]] = []
        for start, end in sorted(ranges):
            if merged and start <= merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return Spans(tuple(merged))

    def __bool__(self) -> bool:
        return bool(self.ranges)

    def __and__(self, other: "Spans") -> "Spans":
        few, many = self.ranges, other.ranges
        # Most pairs lie wholly apart, as two spokes' CIDRs do.
        if not few or not many or few[-1][1] <= many[0][0] or many[-1][1] <= few[0][0]:
            return NOTHING
        # In most other pairs one lies within the other, as hosts do in their VPC.
        if few[0][0] <= many[0][0] and many[-1][1] <= few[0][1]:
            return other
        if many[0][0] <= few[0][0] and few[-1][1] <= many[0][1]:
            return self
        if len(few) > len(many):
            few, many = many, few
        shared = []
        for start, end in few:
            index = bisect_right(many, start, key=itemgetter(1))
            while index < len(many) and many[index][0] < end:
                shared.append((max(start, many[index][0]), min(end, many[index][1])))
                index += 1
        return Spans(tuple(shared))

    def __or__(self, other: "Spans") -> "Spans":
        return Spans.of(self.ranges + other.ranges) if self.ranges else other

    def __invert__(self) -> "Spans":
        edges = [0, *(edge for span in self.ranges for edge in span), _END]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        return Spans(tuple((start, end) for start, end in gaps if start < end))

    def __sub__(self, other: "Spans") -> "Spans":
        return self & ~other


NOTHING = Spans()
EVERYTHING = ~NOTHING


def union(sets: Iterable[Spans]) -> Spans:
    return Spans.of(span for each in sets for span in each.ranges)


def addresses(*networks: IPv4Network | str) -> Spans:
    parsed = (IPv4Network(each) if isinstance(each, str) else each for each in networks)
    return Spans.of((int(n.network_address), int(n.broadcast_address) + 1) for n in parsed)


def ports(protocol: str, first: int = 0, last: int = _PORTS - 1) -> Spans:
    """Ports of all protocols share one line of numbers. `protocol` is as a group's rule has it."""
    if protocol == "-1":
        return EVERYTHING
    name = {"icmpv6": "58"}.get(protocol, protocol)
    number = _PROTOCOLS.get(name) or int(name)
    if number not in (_PROTOCOLS["tcp"], _PROTOCOLS["udp"]):
        first, last = 0, _PORTS - 1
    return Spans(((number * _PORTS + first, number * _PORTS + last + 1),))


def port_names(allowed: Spans) -> tuple[str, ...]:
    """Such as `tcp/443`, `udp/1000-2000`, `icmp` or `all`."""
    if allowed == EVERYTHING:
        return ("all",)
    known = {number: name for name, number in _PROTOCOLS.items()}
    names = []
    for start, end in allowed.ranges:
        for number in range(start // _PORTS, (end - 1) // _PORTS + 1):
            first, last = max(start - number * _PORTS, 0), min(end - number * _PORTS, _PORTS) - 1
            name = known.get(number, f"protocol {number}")
            if (first, last) != (0, _PORTS - 1):
                name += f"/{first}" if first == last else f"/{first}-{last}"
            names.append(name)
    return tuple(names)
