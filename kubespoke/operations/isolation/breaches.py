"""What a spoke can reach that it should not: another spoke, or something in the hub."""

from collections import defaultdict
from collections.abc import Iterator

from kubespoke.operations.isolation import causes
from kubespoke.operations.isolation.connections import Attempt, Network, Senders
from kubespoke.operations.isolation.paths import Path
from kubespoke.operations.isolation.report import HUB, Case, Cause, Check, Verdict
from kubespoke.operations.isolation.snapshot import Vpc
from kubespoke.operations.isolation.spans import port_names, union

_IPV6 = Cause(
    "ipv6",
    "Both VPCs have IPv6 CIDRs, and only IPv4 is followed.",
    "Remove the IPv6 CIDRs, which kubespoke does not use.",
)


class Sender:
    """One spoke, as the source of packets."""

    def __init__(self, network: Network, name: str, vpc: Vpc, hub_tables: set[str | None]) -> None:
        self._network, self._name, self._vpc = network, name, vpc
        self._misassociated = {
            each.table: each.id
            for each in network.snapshot.attachments
            if each.vpc == vpc.id and each.table and each.table in hub_tables
        }
        router = network.router
        self._possible = router.possible_from(vpc.id)
        self._actual = list(dict.fromkeys(map(router.sent_from, router.subnets_of(vpc.id))))
        alike = defaultdict(list)
        for hosts in network.hosts(vpc.id):
            alike[router.sent_from(hosts.subnet).outcome].append(hosts)
        self._senders = [
            (reach, Senders(alike[outcome]) if outcome in alike else None)
            for outcome, reach in {reach.outcome: reach for reach in self._actual}.items()
        ]

    def to_spoke(self, name: str, vpc: Vpc) -> Iterator[Case]:
        routed: dict[Cause, list[Attempt]] = defaultdict(list)
        taken = []
        for path, attempts in self._attempts(vpc):
            routed[self._blame(path)] += attempts
            taken.append(path.way)
        for cause, attempts in routed.items():
            yield Case(cause, "isolation", self._name, name, *_judge(attempts))
        untaken = (path for path in self._possible.into(vpc.id) if path.way not in taken)
        for cause in dict.fromkeys(map(self._blame, untaken)):
            if cause not in routed:
                yield Case(cause, "isolation", self._name, name, "exposed", (), ("route tables",))
        yield from self._doubts("isolation", name, vpc)

    def to_hub(self, hub: Vpc) -> Iterator[Case]:
        """Replies to the hub need the routes, so groups alone keep spokes out."""
        by_groups = defaultdict(list)
        for attempt in (each for _, attempts in self._attempts(hub) for each in attempts):
            receiver = attempt.receiver
            by_groups[receiver.groups or (receiver.subnet.id,)].append(attempt)
        for culprits, attempts in by_groups.items():
            verdict, ports, _ = _judge(attempts)
            if verdict != "exposed":
                named = ", ".join(map(self._network.snapshot.label, culprits))
                cause = Cause(
                    "open hub",
                    f"Interfaces of the hub in {named} accept connections from spokes.",
                    "Give them only security groups with no inbound rule for the spokes' CIDRs.",
                    culprits,
                )
                yield Case(cause, "into_hub", self._name, HUB, verdict, ports)
        yield from self._doubts("into_hub", HUB, hub)

    def _attempts(self, vpc: Vpc) -> Iterator[tuple[Path, list[Attempt]]]:
        for reach, senders in self._senders:
            for path in reach.into(vpc.id):
                yield path, list(self._network.attempts(senders, path, vpc.id)) if senders else []

    def _doubts(self, check: Check, name: str, vpc: Vpc) -> Iterator[Case]:
        found = dict.fromkeys(
            causes.of_doubt(self._network.snapshot, path, end)
            for reach in (self._possible, *self._actual)
            for path, end in reach.unproven
            if path.addresses & vpc.addresses
        )
        if self._vpc.has_ipv6 and vpc.has_ipv6:
            found[_IPV6] = None
        return (Case(cause, check, self._name, name, "unproven") for cause in found)

    def _blame(self, path: Path) -> Cause:
        return causes.of_leak(self._network.snapshot, path, self._misassociated)


def _judge(attempts: list[Attempt]) -> tuple[Verdict, tuple[str, ...], tuple[str, ...]]:
    """The verdict, the open ports, and what stops the attempt that comes nearest."""
    allowed = [attempt for attempt in attempts if attempt.ports]
    if opened := [attempt.ports for attempt in allowed if attempt.answered]:
        return "open", port_names(union(opened)), ()
    if any(attempt.answered is None for attempt in allowed):
        return "unproven", (), ()
    if allowed:
        return "exposed", (), ("no way back",)
    if any(attempt.answered is not False for attempt in attempts):
        return "exposed", (), ("security groups",)
    return "exposed", (), ("security groups", "no way back") if attempts else ("no host there",)
