"""Holds a snapshot against what a fleet promises. It makes no calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from infra.fleet import Fleet
from infra.plan.names import ClusterNames
from kubespoke.operations.isolation.breaches import Sender
from kubespoke.operations.isolation.connections import Network
from kubespoke.operations.isolation.report import (
    HUB,
    WORST_FIRST,
    Case,
    Cause,
    Check,
    Report,
    Standing,
    worst,
)
from kubespoke.operations.isolation.snapshot import Snapshot, Vpc
from kubespoke.operations.isolation.spans import NOTHING, Spans, addresses
from kubespoke.operations.isolation.way_in import WayIn

_Pairs = dict[str, list[str]]


@dataclass(frozen=True, kw_only=True)
class Promise:
    """All that the analysis takes from the fleet file."""

    fleet: str
    region: str
    clusters: tuple[str, ...]
    vpn: bool
    offices: Spans = NOTHING

    @classmethod
    def of(cls, fleet: Fleet) -> Self:
        return cls(
            fleet=fleet.name,
            region=fleet.region,
            clusters=tuple(fleet.clusters),
            vpn=fleet.hub.vpn,
            offices=addresses(*fleet.hub.office_cidrs),
        )


def analyse(snapshot: Snapshot, promise: Promise, only: str | None = None) -> Report:
    """With `only`, it examines that cluster, and the pairs of which it is one."""
    hub, spokes = _identify(snapshot, promise)
    everyone = list(dict.fromkeys([*promise.clusters, *spokes]))
    chosen = [name for name in everyone if only in (None, name)]
    # What could not be listed may well be up.
    up = everyone if "ec2:DescribeVpcs" in snapshot.denied else list(spokes)
    pairs = {a: [b for b in up if a != b and only in (None, a, b)] for a in up}
    checks: dict[str, list[Check]] = {
        name: ["api", "etcd", "into_hub"] if name in promise.clusters else ["into_hub"]
        for name in chosen
        if name in up and (hub or snapshot.denied)
    }

    cases = [_not_up(name, promise) for name in chosen if name not in up]
    if snapshot.denied:
        cases += _denied(snapshot.denied, pairs, checks)
    else:
        cases += _examine(Network(snapshot), promise, hub, spokes, pairs, checks)

    by_check = defaultdict(list)
    findings = defaultdict(list)
    for case in sorted(cases, key=lambda case: WORST_FIRST.index(case.verdict)):
        by_check[case.check, case.source, case.target].append(case)
        findings[case.cause].append(case)

    def standing(name: str) -> Standing:
        def verdict(check: Check, good: str) -> str | None:
            found = by_check[check, *_ends(check, name)]
            return worst(found, good) if check in checks.get(name, ()) else None

        return Standing(
            vpc=spokes[name].id if name in spokes else None,
            in_fleet_file=name in promise.clusters,
            api=verdict("api", "reachable"),
            etcd=verdict("etcd", "closed"),
            into_hub=verdict("into_hub", "closed"),
        )

    return Report(
        fleet=promise.fleet,
        matrix={
            a: {b: worst(by_check.get(("isolation", a, b), ()), "isolated") for b in targets}
            for a, targets in pairs.items()
        },
        clusters={name: standing(name) for name in chosen},
        findings=dict(findings),
    )


def _identify(snapshot: Snapshot, promise: Promise) -> tuple[Vpc | None, dict[str, Vpc]]:
    """A second VPC that claims a name is one more spoke, known by its id."""
    attached = {each.vpc for each in snapshot.attachments}
    named: dict[str, Vpc] = {}
    for vpc in sorted(snapshot.vpcs, key=lambda vpc: (vpc.id not in attached, vpc.id)):
        if vpc.fleet == promise.fleet:
            name = vpc.cluster or HUB
            named[vpc.id if name in named else name] = vpc
    hub = named.pop(HUB, None)
    order = dict.fromkeys([*promise.clusters, *sorted(named)])
    return hub, {name: named[name] for name in order if name in named}


def _examine(
    network: Network,
    promise: Promise,
    hub: Vpc | None,
    spokes: dict[str, Vpc],
    pairs: _Pairs,
    checks: dict[str, list[Check]],
) -> Iterator[Case]:
    attachments = network.snapshot.attachments
    hub_tables = {each.table for each in attachments if hub and each.vpc == hub.id}
    senders = {name: Sender(network, name, vpc, hub_tables) for name, vpc in spokes.items()}
    for source, targets in pairs.items():
        for target in targets:
            yield from senders[source].to_spoke(target, spokes[target])
    if hub is None:
        yield _not_up(HUB, promise)
        return
    way_in = WayIn(network, hub, vpn=promise.vpn, offices=promise.offices)
    for name, wanted in checks.items():
        yield from senders[name].to_hub(hub)
        if "api" in wanted:
            balancer = ClusterNames(promise.fleet, name, promise.region).load_balancer
            yield from way_in.to_api(name, spokes[name], balancer)
            yield from way_in.to_etcd(name, spokes[name])


def _denied(
    actions: Iterable[str], pairs: _Pairs, checks: dict[str, list[Check]]
) -> Iterator[Case]:
    """A part of the picture proves nothing either way: what is missing could override it."""
    listed = ", ".join(actions)
    cause = Cause("denied", f"AWS refused {listed}.", f"Allow {listed} to whoever runs this.")
    yield Case(cause, "up", HUB, HUB, "unproven")
    for source, targets in pairs.items():
        yield from (Case(cause, "isolation", source, target, "unproven") for target in targets)
    for name, wanted in checks.items():
        yield from (Case(cause, check, *_ends(check, name), "unproven") for check in wanted)


def _not_up(stack: str, promise: Promise) -> Case:
    cause = Cause(
        "not up",
        f"{stack} is not up: no VPC in {promise.region} is tagged as {stack} of {promise.fleet}.",
        f"Run `pulumi up -s {stack}`, or check that you are signed in to the right account.",
    )
    return Case(cause, "up", stack, stack, "absent")


def _ends(check: Check, cluster: str) -> tuple[str, str]:
    return (cluster, HUB) if check == "into_hub" else (HUB, cluster)
