"""The ways that packets took, and how each of them ended."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cached_property
from operator import attrgetter
from typing import Literal, NamedTuple

from kubespoke.operations.isolation.snapshot import Nat, Route, Subnet
from kubespoke.operations.isolation.spans import NOTHING, Spans, union


class Hop(NamedTuple):
    subnet: Subnet | None
    """The one whose table it is. None for a transit gateway's."""
    table: str
    route: Route


class Path(NamedTuple):
    addresses: Spans
    """The destinations that go this way."""
    hops: tuple[Hop, ...] = ()
    """They begin at the transit gateway, if the sender's table leads straight to one."""
    nats: tuple[Nat, ...] = ()
    peering: str | None = None
    in_transit: bool = False
    """Whether the packets came from a gateway, and so bear another VPC's source address."""

    @property
    def hops_outside(self) -> tuple[Hop, ...]:
        """From the first gateway on, so without the sender's own tables."""
        for number, hop in enumerate(self.hops):
            if hop.subnet is None:
                return self.hops[number:]
        return ()

    @property
    def way(self) -> object:
        """Equal for paths that differ only inside the sender's VPC."""
        return self.peering, self.hops_outside


class End(NamedTuple):
    how: Literal[
        "delivered",
        "unknown",
        "unread",
        "no route",
        "blackhole",
        "internet",
        "unattached",
        "unassociated",
        "peering",
    ]
    at: str

    @property
    def unproven(self) -> bool:
        return self.how in ("unknown", "unread")


class Trip(NamedTuple):
    """A path that was followed to its end."""

    path: Path
    end: End
    steps: int
    outcome: Hashable
    """Equal for trips that differ only inside the sender's VPC. None unless it is delivered."""

    @classmethod
    def of(cls, path: Path, end: End, steps: int) -> "Trip":
        if end.how != "delivered":
            return cls(path, end, steps, None)
        tables = [hop.table for hop in path.hops_outside]
        return cls(path, end, steps, (end.at, path.addresses, path.nats, path.peering, *tables))

    def narrowed(self, part: Spans) -> "Trip":
        if part == self.path.addresses:
            return self
        return Trip.of(self.path._replace(addresses=part), self.end, self.steps)


class Reach:
    """All paths from one place, the shortest first."""

    def __init__(self, trips: Iterable[Trip]) -> None:
        self.trips = sorted(trips, key=attrgetter("steps"))
        self.unproven: list[tuple[Path, End]] = []
        self._unchanged: dict[str, Spans] = {}
        for path, end, _, outcome in self.trips:
            if outcome and not path.nats:
                before = self._unchanged.get(end.at)
                self._unchanged[end.at] = before | path.addresses if before else path.addresses
            elif end.unproven:
                self.unproven.append((path, end))
        self.lost_sight_of = union(path.addresses for path, _ in self.unproven)

    @cached_property
    def outcome(self) -> Hashable:
        """Equal for places whose packets fare alike, such as a spoke's zones."""
        return self.lost_sight_of, frozenset(trip.outcome for trip in self.trips if trip.outcome)

    @cached_property
    def _delivered(self) -> dict[str, list[Path]]:
        """Of the places that fare alike, only one is asked."""
        by_vpc = defaultdict(list)
        for trip in self.trips:
            if trip.outcome:
                by_vpc[trip.end.at].append(trip.path)
        return by_vpc

    def into(self, vpc: str) -> list[Path]:
        return self._delivered.get(vpc, [])

    def replies_to(self, vpc: str) -> Spans:
        """Where in a VPC a reply arrives. One whose source a NAT gateway changed is no reply."""
        return self._unchanged.get(vpc, NOTHING)
