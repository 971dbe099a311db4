"""Whether packets that arrive make a connection: both ends' groups allow it, and replies return."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from kubespoke.operations.isolation.paths import Path
from kubespoke.operations.isolation.routing import Router
from kubespoke.operations.isolation.snapshot import Interface, Snapshot, Subnet
from kubespoke.operations.isolation.spans import EVERYTHING, NOTHING, Spans, union

Direction = Literal["in", "out"]


class Hosts(NamedTuple):
    """Interfaces that the network treats alike, so that 7,500 nodes cost as much as one."""

    subnet: Subnet
    groups: tuple[str, ...]
    addresses: Spans


class Senders:
    """Hosts of one VPC whose packets are routed alike."""

    def __init__(self, kinds: list[Hosts]) -> None:
        self.kinds = kinds
        self.together = kinds[0]._replace(addresses=union(each.addresses for each in kinds))


class Leg(NamedTuple):
    """A stretch of the way back."""

    start: Subnet
    vpc: str
    addresses: Spans


class Attempt(NamedTuple):
    receiver: Hosts
    ports: Spans
    """What the groups allow."""
    answered: bool | None
    """None if the way back cannot be followed."""


class Network:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.router = Router(snapshot)
        self._groups = {group.id: group.rules for group in snapshot.groups}
        self._members: dict[str, list[Spans]] = defaultdict(list)
        self.interfaces: dict[str, list[Interface]] = defaultdict(list)
        """By VPC."""
        for interface in snapshot.interfaces:
            if subnet := self.router.subnets.get(interface.subnet):
                self.interfaces[subnet.vpc].append(interface)
            for group in interface.groups:
                self._members[group].append(interface.addresses)
        self.hosts = cache(self._hosts)
        self._rules = cache(self._resolve)

    def alike(self, interfaces: Iterable[Interface]) -> list[Hosts]:
        kinds = defaultdict(list)
        for each in interfaces:
            kinds[each.subnet, tuple(sorted(each.groups))].append(each.addresses)
        subnets = self.router.subnets
        return [Hosts(subnets[id_], groups, union(all_)) for (id_, groups), all_ in kinds.items()]

    def _hosts(self, vpc: str) -> list[Hosts]:
        """One subnet stands for all that are routed alike, since every two kinds are tried."""
        kinds = defaultdict(list)
        for hosts in self.alike(self.interfaces[vpc]):
            kinds[hosts.groups, self.router.sent_from(hosts.subnet).outcome].append(hosts)
        return [
            all_[0]._replace(addresses=union(h.addresses for h in all_)) for all_ in kinds.values()
        ]

    def ports(self, groups: tuple[str, ...], direction: Direction, peers: Spans) -> Spans:
        """The ports that are open to at least one of these peers."""
        rules = self._rules(groups, direction).items()
        opened = [ports for allowed, ports in rules if allowed & peers]
        return union(opened) if opened else NOTHING

    def peers(self, groups: tuple[str, ...], direction: Direction, port: Spans) -> Spans:
        rules = self._rules(groups, direction).items()
        return union([allowed for allowed, ports in rules if ports & port])

    def attempts(self, senders: Senders, path: Path, vpc: str) -> Iterator[Attempt]:
        """Of each kind of sender, on each kind of host that the path reaches in a VPC."""
        source = path.nats[-1].addresses if path.nats else senders.together.addresses
        # A subnet's hosts share their way back, whatever their groups.
        replies: dict[tuple[str, Spans, str], tuple[Spans, bool | None]] = {}
        for receiver in self.hosts(vpc):
            if reached := receiver.addresses & path.addresses:
                # Where none is admitted, as between most spokes, they all fare alike.
                admitted = self.ports(receiver.groups, "in", source)
                for sender in senders.kinds if admitted else [senders.together]:
                    ends = sender.subnet.id, sender.addresses, receiver.subnet.id
                    if ends not in replies:
                        replies[ends] = self._reply(self.way_back(sender, path, receiver))
                    seen, answered = replies[ends]
                    ports = admitted and self.ports(receiver.groups, "in", seen)
                    ports = ports and ports & self.ports(sender.groups, "out", reached)
                    yield Attempt(receiver, ports, answered)

    def way_back(self, sender: Hosts, path: Path, receiver: Hosts) -> list[Leg]:
        """A reply goes to the last NAT gateway passed, and from each one to the one before."""
        legs, start = [], receiver.subnet
        for nat in reversed(path.nats):
            home = self.router.subnets[nat.subnet]
            legs.append(Leg(start, home.vpc, nat.addresses))
            start = home
        return [*legs, Leg(start, sender.subnet.vpc, sender.addresses)]

    def _reply(self, legs: list[Leg]) -> tuple[Spans, bool | None]:
        """The senders as the receiver sees them, and whether they are answered."""
        if heard := self._heard(legs, hoping=False):
            return heard, True
        hoped = self._heard(legs, hoping=True)
        return (hoped, None) if hoped else (legs[0].addresses, False)

    def _heard(self, legs: list[Leg], *, hoping: bool) -> Spans:
        """The senders that get a reply, by the addresses that the receiver sees."""
        arriving = []
        for leg in legs:
            reach = self.router.sent_from(leg.start)
            known = reach.replies_to(leg.vpc)
            arriving.append(leg.addresses & (known | reach.lost_sight_of if hoping else known))
        return arriving[0] if all(arriving) else NOTHING

    def _resolve(self, groups: tuple[str, ...], direction: Direction) -> dict[Spans, Spans]:
        """From peers to their ports. A group that a rule names stands for its members."""
        if not groups:
            return {EVERYTHING: EVERYTHING}
        allowed: dict[Spans, Spans] = defaultdict(Spans)
        for rule in (rule for id_ in groups for rule in self._groups.get(id_, ())):
            if rule.direction == direction:
                members = union(each for group in rule.groups for each in self._members[group])
                allowed[rule.addresses | members] |= rule.ports
        return allowed
