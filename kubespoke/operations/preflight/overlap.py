"""Whether a network that is already attached to the hub has addresses that the fleet plans."""

from collections.abc import Iterator
from ipaddress import IPv4Network, ip_network
from typing import Any

from infra.aws.ec2 import by_key
from infra.fleet import Fleet
from infra.plan.names import CLUSTER_TAG, FLEET_TAG
from kubespoke.operations.preflight.findings import Finding, failed, passed


def check_overlap(ec2: Any, fleet: Fleet) -> Iterator[Finding]:
    gateways = _listed(ec2, "transit_gateways", "TransitGateways", f"tag:{FLEET_TAG}", [fleet.name])
    if not (ids := [gateway["TransitGatewayId"] for gateway in gateways]):
        yield passed("overlap", "the hub is not up yet, so nothing is attached")
        return
    planned = {None: fleet.hub.cidr} | {name: each.cidr for name, each in fleet.clusters.items()}
    attachments = _listed(
        ec2, "transit_gateway_attachments", "TransitGatewayAttachments", "transit-gateway-id", ids
    )
    routed, clashes = _routed(ec2, ids), []
    for attachment in attachments:
        id_ = attachment["TransitGatewayAttachmentId"]
        tags = by_key(attachment.get("Tags", ()))
        ranges = sorted({*_blocks(ec2, attachment), *(cidr for to, cidr in routed if to == id_)})
        for cluster, cidr in planned.items():
            if (tags.get(FLEET_TAG), tags.get(CLUSTER_TAG)) == (fleet.name, cluster):
                continue
            field = f"clusters.{cluster}.cidr" if cluster else "hub.cidr"
            clashes += [
                f"{field} ({cidr}) overlaps {theirs} of {id_} ({attachment['ResourceId']})"
                for theirs in ranges
                if cidr.overlaps(theirs)
            ]
    yield from (failed("overlap", each, "choose another CIDR, or detach it") for each in clashes)
    if not clashes:
        yield passed("overlap", f"none with the hub's {len(attachments)} attachments")


def _blocks(ec2: Any, attachment: Any) -> Iterator[IPv4Network]:
    """None for a VPN, or for another account's VPC: those show by their routes."""
    for vpc in _listed(ec2, "vpcs", "Vpcs", "vpc-id", [attachment["ResourceId"]]):
        for block in vpc["CidrBlockAssociationSet"]:
            if block["CidrBlockState"]["State"].startswith("associat"):
                yield IPv4Network(block["CidrBlock"])


def _routed(ec2: Any, gateways: list[str]) -> list[tuple[str, IPv4Network]]:
    """Each attachment's destinations, but for a default route, which yields to all others."""
    tables = _listed(
        ec2,
        "transit_gateway_route_tables",
        "TransitGatewayRouteTables",
        "transit-gateway-id",
        gateways,
    )
    search = ec2.get_paginator("search_transit_gateway_routes").paginate
    return [
        (target["TransitGatewayAttachmentId"], cidr)
        for table in tables
        for route in search(
            TransitGatewayRouteTableId=table["TransitGatewayRouteTableId"],
            Filters=[{"Name": "state", "Values": ["active"]}],
        ).search("Routes[?DestinationCidrBlock]")
        if isinstance(cidr := ip_network(route["DestinationCidrBlock"]), IPv4Network)
        and cidr.prefixlen
        for target in route.get("TransitGatewayAttachments", ())
    ]


def _listed(ec2: Any, kind: str, key: str, by: str, values: list[str]) -> list[Any]:
    pages = ec2.get_paginator(f"describe_{kind}").paginate(Filters=[{"Name": by, "Values": values}])
    return [each for each in pages.search(f"{key}[]") if not each["State"].startswith("delet")]
