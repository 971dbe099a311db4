"""The hub's network. It does not depend on the clusters, so adding one leaves it as it is."""

from dataclasses import dataclass
from ipaddress import IPv4Network

from infra.fleet import Fleet
from infra.plan.addresses import subnet


@dataclass(frozen=True, kw_only=True)
class HubZone:
    name: str
    transit: IPv4Network
    """For the transit gateway's attachment."""
    access: IPv4Network
    """For the Client VPN, whose clients appear to come from here."""


@dataclass(frozen=True, kw_only=True)
class HubPlan:
    fleet: str
    region: str
    cidr: IPv4Network
    spokes_cidr: IPv4Network
    zones: tuple[HubZone, ...]


def plan_hub(fleet: Fleet) -> HubPlan:
    cidr = fleet.hub.cidr
    return HubPlan(
        fleet=fleet.name,
        region=fleet.region,
        cidr=cidr,
        spokes_cidr=fleet.spokes_cidr,
        zones=tuple(
            HubZone(
                name=zone,
                transit=subnet(cidr, "hub-transit", zone),
                access=subnet(cidr, "hub-access", zone),
            )
            for zone in sorted(fleet.zones)
        ),
    )
