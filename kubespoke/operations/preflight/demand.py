"""How much of each quota a fleet takes, against what the account has."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

from botocore import xform_name

from infra.plan.cluster import ClusterPlan
from infra.plan.hub import HubPlan
from infra.plan.names import FLEET_TAG
from kubespoke.operations.preflight.findings import Finding, failed, passed
from kubespoke.operations.preflight.hosts import HostSet
from spokes.flows import flows, groups

# What a NAT gateway, and an NLB or a gateway's attachment in each zone, count as.
_UNITS_OF_A_SERVICE = 6

# The codes for on-demand and for spot, by the letters that begin a type's name.
_STANDARD = ("standard", "L-1216C47A", "L-34B43A08")
_G_AND_VT = ("G and VT", "L-DB2E81BA", "L-3819A6DF")
_FAMILIES = {
    **dict.fromkeys(("a", "c", "d", "h", "i", "im", "is", "m", "r", "t", "z"), _STANDARD),
    **dict.fromkeys(("g", "gr", "vt"), _G_AND_VT),
    "dl": ("DL", "L-6E869C2A", "L-85EED4F7"),
    "f": ("F", "L-74FC7D96", "L-88CF9481"),
    "hpc": ("HPC", "L-F7808C92", ""),
    "inf": ("Inf", "L-1945791B", "L-B5D1601B"),
    "p": ("P", "L-417A185B", "L-7212CCBC"),
    "trn": ("Trn", "L-2C3B7624", "L-6B0D517C"),
    "u": ("high-memory", "L-43DA4232", ""),
    "x": ("X", "L-7295265B", "L-E3A00192"),
}


@dataclass(frozen=True)
class Demand:
    service: str
    code: str
    """Empty if kubespoke knows no quota for it."""
    what: str
    amount: int
    listing: str = ""
    """What EC2 calls these, if those of others in the region count too."""


def vcpu_demands(hosts: Sequence[HostSet], vcpus: Mapping[str, int]) -> Iterator[Demand]:
    totals: Counter[tuple[str, str]] = Counter()
    for each in hosts:
        if each.pool and each.pool.capacity_block:
            continue  # a Block's instances count against no quota for vCPUs
        letters = re.split("[^a-z]", each.instance_type)[0]
        family, on_demand, spot = _FAMILIES.get(letters, (letters, "", ""))
        code, market = (spot, "spot") if each.pool and each.pool.spot else (on_demand, "on-demand")
        # A type that does not exist has failed its own check.
        totals[code, f"vCPUs of {market} {family} instances"] += each.count * vcpus.get(
            each.instance_type, 0
        )
    return (Demand("ec2", code, what, amount) for (code, what), amount in totals.items())


def other_demands(
    hub: HubPlan, clusters: Sequence[ClusterPlan], hosts: Sequence[HostSet]
) -> Iterator[Demand]:
    nats = Counter(zone for plan in clusters for zone in plan.nat_zones)
    yield Demand("vpc", "L-F678F1CE", "VPCs", 1 + len(clusters), "Vpcs")
    if not clusters:
        return
    yield Demand("vpc", "L-A4707A72", "internet gateways", len(clusters), "InternetGateways")
    yield Demand("ec2", "L-0263D0A3", "Elastic IPs", nats.total(), "Addresses")
    yield _most("L-FE5A380F", "NAT gateways", nats)
    # Each zone also has two for the hub's attachment and VPN, and for each cluster's and its API.
    interfaces = {
        zone.name: sum(each.in_zone(zone.name) * each.interfaces for each in hosts)
        + nats[zone.name]
        + 2 * (1 + len(clusters))
        for zone in hub.zones
    }
    yield _most("L-DF5E4CA3", "network interfaces", interfaces)
    yield _most("L-BB24F6E5", "address units", {p.name: _units(p, hosts) for p in clusters})
    yield _most("L-83CA0A9D", "VPC blocks", {p.name: len(p.vpc_blocks) for p in clusters})
    yield _most("L-0EA8095F", "rules of one security group", {p.name: _rules(p) for p in clusters})
    gib = sum(each.count * (each.root_gib + each.data_gib) for each in hosts)
    yield Demand("ebs", "L-7A658B76", "TiB of gp3 volumes", ceil(gib / 1024))


def _most(code: str, what: str, by_place: Mapping[str, int]) -> Demand:
    place = max(by_place, key=by_place.__getitem__)
    return Demand("vpc", code, f"{what} in {place}", by_place[place])


def _units(plan: ClusterPlan, hosts: Sequence[HostSet]) -> int:
    own = sum(h.count * (h.interfaces + h.prefixes) for h in hosts if h.cluster == plan.name)
    return own + _UNITS_OF_A_SERVICE * (2 * len(plan.zones) + len(plan.nat_zones))


def _rules(plan: ClusterPlan) -> int:
    """The quota holds for each direction by itself."""
    inbound = Counter(flow.target for flow in flows(plan))
    outbound = Counter(flow.source for flow in flows(plan))
    return max(max(inbound[group], outbound[group]) for group in groups(plan))


def check_quota(quotas: Any, ec2: Any, fleet: str, demand: Demand) -> Iterator[Finding]:
    if not demand.code:
        message = f"kubespoke knows no quota for {demand.amount:,} {demand.what}"
        yield Finding("quota", "not run", message, "look for it in Service Quotas")
        return
    quota, others = _quota(quotas, demand), _held_by_others(ec2, fleet, demand.listing)
    beside = f" beside {others:,} of others" if others else ""
    message = f"{demand.code}: {demand.amount:,} {demand.what}{beside}, and the quota is {quota:,}"
    if (needed := demand.amount + others) <= quota:
        yield passed("quota", message)
    else:
        request = (
            f"aws service-quotas request-service-quota-increase --region {ec2.meta.region_name} "
            f"--service-code {demand.service} --quota-code {demand.code} --desired-value {needed}"
        )
        yield failed("quota", message, request)


def _quota(quotas: Any, demand: Demand) -> int:
    which = {"ServiceCode": demand.service, "QuotaCode": demand.code}
    try:
        answer = quotas.get_service_quota(**which)
    except quotas.exceptions.NoSuchResourceException:  # the account has no value of its own
        answer = quotas.get_aws_default_service_quota(**which)
    return int(answer["Quota"]["Value"])


def _held_by_others(ec2: Any, fleet: str, listing: str) -> int:
    if not listing:
        return 0
    # Without a page size, EC2 answers in one piece.
    found = getattr(ec2, xform_name(f"Describe{listing}"))()[listing]
    return sum({"Key": FLEET_TAG, "Value": fleet} not in each.get("Tags", ()) for each in found)
