"""Where packets go. All destinations are followed at once, and part wherever a table parts them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from itertools import groupby, repeat

from kubespoke.operations.isolation.paths import End, Hop, Path, Reach, Trip
from kubespoke.operations.isolation.snapshot import (
    BLACKHOLE,
    INTERNET,
    LOCAL,
    Attachment,
    Peering,
    Route,
    Snapshot,
    Subnet,
)
from kubespoke.operations.isolation.spans import EVERYTHING, NOTHING, Spans, addresses

_Place = Subnet | Attachment | End
_Step = tuple[Path, _Place]
_Steps = Iterator[_Step]


class Router:
    def __init__(self, snapshot: Snapshot) -> None:
        self.subnets = {subnet.id: subnet for subnet in snapshot.subnets}
        self._vpcs = {vpc.id: vpc for vpc in snapshot.vpcs}
        self._tables = {table.id: table for table in snapshot.tables}
        self._main = {table.main_of: table.id for table in snapshot.tables}
        self._attachments = {each.id: each for each in snapshot.attachments}
        self._gateways = {each.gateway for each in snapshot.attachments}
        self._peerings = {peering.id: peering for peering in snapshot.peerings}
        self._nats = {nat.id: nat for nat in snapshot.nats if nat.subnet in self.subnets}
        self._subnets_of: dict[str, list[Subnet]] = defaultdict(list)
        for subnet in snapshot.subnets:
            self._subnets_of[subnet.vpc].append(subnet)
        self._links = {(each.vpc, each.gateway): each for each in snapshot.attachments}
        self._sent: dict[Hashable, Reach] = {}
        self._by_table = {each.table: each for each in snapshot.attachments if each.table}
        self._reach = cache(lambda *starts: Reach(self._follow(*starts)))
        self._through = cache(self._through_gateway)
        self._shares = cache(self._share_out)
        self._matches = cache(self._match)
        self._entrances = cache(self._distinct_arrivals)

    def subnets_of(self, vpc: str) -> list[Subnet]:
        return self._subnets_of[vpc]

    def sent_from(self, subnet: Subnet) -> Reach:
        key = (self._table_of(subnet), subnet.zone)
        if key not in self._sent:
            trips = []
            for path, place in self._from_subnet(Path(EVERYTHING), subnet):
                if isinstance(place, Attachment):
                    trips += self._through(self._stand_in(place), path.addresses)
                else:
                    trips += self._follow((path, place))
            self._sent[key] = Reach(trips)
        return self._sent[key]

    def possible_from(self, vpc: str) -> Reach:
        """What a VPC could reach if its own route tables were to allow it."""
        start = Path(EVERYTHING)
        ways_out: list[_Step] = [
            (start, self._stand_in(each)) for each in self._attachments.values() if each.vpc == vpc
        ]
        for peering in self._peerings.values():
            if vpc in peering.vpcs and all(side in self._vpcs for side in peering.vpcs):
                ways_out += self._cross(start, vpc, peering)
        return self._reach(*ways_out)

    def _stand_in(self, entry: Attachment) -> Attachment:
        """One attachment stands for all with its table, whose paths are then followed once."""
        return self._by_table[entry.table] if entry.table else entry

    def _through_gateway(self, entry: Attachment, wanted: Spans) -> list[Trip]:
        trips = self._reach((Path(EVERYTHING), entry)).trips
        return [trip.narrowed(part) for trip in trips if (part := trip.path.addresses & wanted)]

    def _follow(self, *starts: _Step) -> list[Trip]:
        trips, ahead, steps = [], list(starts), 0
        seen: dict[Hashable, Spans] = {}
        while ahead:
            reached, ahead = ahead, []
            for path, place in reached:
                # An address that has been here before goes no further, which is what ends a loop.
                state = self._state(path, place)
                if (before := seen.get(state)) is not None:
                    path = path._replace(addresses=path.addresses - before)
                if not path.addresses:
                    continue
                seen[state] = before | path.addresses if before else path.addresses
                if isinstance(place, End):
                    trips.append(Trip.of(path, place, steps))
                elif isinstance(place, Subnet):
                    ahead += self._from_subnet(path, place)
                else:
                    ahead += self._from_attachment(path, place)
            steps += 1
        return trips

    def _state(self, path: Path, place: _Place) -> Hashable:
        if isinstance(place, Subnet):
            return self._table_of(place), place.zone, path.in_transit, path.nats
        if isinstance(place, Attachment):
            return place.table or place.id, path.nats
        return place, path.peering, tuple([hop.table for hop in path.hops]), path.nats

    def _from_subnet(self, path: Path, subnet: Subnet) -> _Steps:
        for part, place in self._look_up(path, self._table_of(subnet), subnet):
            if isinstance(place, End):
                yield part, place
            elif place == LOCAL:
                yield part, End("delivered", subnet.vpc)
            elif place == INTERNET:
                yield part, End("internet", self._table_of(subnet))
            elif nat := self._nats.get(place):
                if nat not in part.nats:
                    translated = part._replace(nats=(*part.nats, nat), in_transit=False)
                    yield translated, self.subnets[nat.subnet]
            elif place in self._peerings:
                yield from self._cross(part, subnet.vpc, self._peerings[place])
            elif place in self._gateways:
                link = self._links.get((subnet.vpc, place))
                if link and subnet.zone in {each.zone for each in self._arrivals(link)}:
                    yield part, link
                else:
                    yield part, End("unattached", link.id if link else subnet.vpc)
            else:
                yield part, End("unknown", place)

    def _from_attachment(self, path: Path, entry: Attachment) -> _Steps:
        if entry.table is None:
            yield path, End("unassociated", entry.id)
            return
        for part, place in self._look_up(path._replace(in_transit=True), entry.table, None):
            if isinstance(place, End):
                yield part, place
            elif place in self._attachments and (arrivals := self._entrances(place)):
                yield from zip(repeat(part), arrivals)
            else:
                yield part, End("unknown", place)

    def _cross(self, path: Path, vpc: str, peering: Peering) -> _Steps:
        """A peering carries packets from one VPC's own addresses to the other's, and no others."""
        peer = self._vpcs.get(peering.vpcs[peering.vpcs[0] == vpc])
        if peer is None:
            yield path, End("unknown", peering.id)
            return
        carried = NOTHING if path.in_transit else path.addresses & peer.addresses
        yield path._replace(addresses=carried, peering=peering.id), End("delivered", peer.id)
        yield path._replace(addresses=path.addresses - carried), End("peering", peering.id)

    def _look_up(
        self, path: Path, table: str, subnet: Subnet | None
    ) -> Iterator[tuple[Path, str | End]]:
        if table not in self._tables:
            yield path, End("unread", table)
            return
        for route, matched in self._matches(table, path.addresses):
            if route is None:
                yield path._replace(addresses=matched), End("no route", table)
                continue
            hops = (*path.hops, Hop(subnet, table, route))
            part = Path(matched, hops, path.nats, path.peering, path.in_transit)
            yield part, End("blackhole", table) if route.target == BLACKHOLE else route.target

    def _match(self, table: str, wanted: Spans) -> list[tuple[Route | None, Spans]]:
        return [(route, part) for route, share in self._shares(table) if (part := share & wanted)]

    def _share_out(self, table: str) -> list[tuple[Route | None, Spans]]:
        """The addresses that each route wins, and under None those that no route takes."""
        ranked = sorted(
            self._tables[table].routes,
            key=lambda r: (-r.destination.prefixlen, r.propagated, r.prefix_list is not None),
        )
        shares: list[tuple[Route | None, Spans]] = []
        left = EVERYTHING
        for _, equally_long in groupby(ranked, key=lambda route: route.destination.prefixlen):
            winners = {route.destination: route for route in reversed(list(equally_long))}
            shares += ((route, addresses(cidr) & left) for cidr, route in winners.items())
            left -= addresses(*winners)
        return [*shares, (None, left)]

    def _table_of(self, subnet: Subnet) -> str:
        return subnet.table or self._main.get(subnet.vpc, f"the main table of {subnet.vpc}")

    def _arrivals(self, attachment: Attachment) -> list[Subnet]:
        """None of another account's subnets are in the snapshot."""
        return [self.subnets[id_] for id_ in attachment.subnets if id_ in self.subnets]

    def _distinct_arrivals(self, attachment: str) -> list[Subnet]:
        """Which zone the gateway picks depends on its mode, so each counts where it matters."""
        distinct: dict[tuple[str, str | None], Subnet] = {}
        for subnet in self._arrivals(self._attachments[attachment]):
            table = self._tables.get(id_ := self._table_of(subnet))
            onward = table and any(route.target in self._gateways for route in table.routes)
            distinct.setdefault((id_, subnet.zone if onward else None), subnet)
        return list(distinct.values())
