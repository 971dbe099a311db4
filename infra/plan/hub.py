"""The hub's network. It does not depend on the clusters, so adding one leaves it as it is."""

from dataclasses import dataclass
from ipaddress import IPv4Network

from infra.fleet import Fleet
from infra.plan.addresses import subnet
from infra.plan.company import CompanyRules, plan_rules
from infra.plan.names import HubNames


@dataclass(frozen=True, kw_only=True)
class HubZone:
    name: str
    transit: IPv4Network
    """For the transit gateway's attachment."""
    access: IPv4Network
    """For the Client VPN, whose clients appear to come from here."""


@dataclass(frozen=True, kw_only=True)
class VpnPlan:
    client_cidr: IPv4Network
    saml_provider: str | None
    """None stands for certificates."""


@dataclass(frozen=True, kw_only=True)
class HubPlan:
    fleet: str
    region: str
    rules: CompanyRules
    cidr: IPv4Network
    spokes_cidr: IPv4Network
    zones: tuple[HubZone, ...]
    vpn: VpnPlan | None

    @property
    def names(self) -> HubNames:
        return HubNames(self.fleet, self.region)


def plan_hub(fleet: Fleet) -> HubPlan:
    hub, cidr, vpn = fleet.hub, fleet.hub.cidr, None
    if hub.vpn and hub.vpn_cidr:
        vpn = VpnPlan(client_cidr=hub.vpn_cidr, saml_provider=hub.saml_provider)
    return HubPlan(
        fleet=fleet.name,
        region=fleet.region,
        rules=plan_rules(fleet),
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
        vpn=vpn,
    )
