"""A VPC's routes, and the peerings that they may lead to."""

from itertools import product
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import InvalidTransitGatewayID
from moto.ec2.models.route_tables import Route
from moto.ec2.models.vpc_peering_connections import VPCPeeringConnectionBackend
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import matching
from sandbox.cloud.ec2.ranges import vpc_ranges
from sandbox.cloud.mending import Original, mend


@mend(EC2Response, "create_route")
@mend(EC2Response, "replace_route")
def set_route(original: Original, call: Any) -> Any:
    """A VPC can route only to a transit gateway or a peering that it is part of."""
    ec2 = call.ec2_backend
    vpc = ec2.get_route_table(call.params["RouteTableId"]).vpc_id
    if (gateway := call.params.get("TransitGatewayId")) and not _is_attached(ec2, vpc, gateway):
        raise InvalidTransitGatewayID(gateway, f"{vpc} is not attached to {gateway}")
    if peering_id := call.params.get("VpcPeeringConnectionId"):
        peering = ec2.get_vpc_peering_connection(peering_id)
        if vpc not in (peering.vpc.id, peering.peer_vpc.id):
            raise invalid(f"{vpc} is not part of {peering_id}")
    return original(call)


@mend(Route)
def state(_: Original, route: Any) -> str:
    """A route whose target is gone, or not yet accepted, stays as a blackhole."""
    table = route.route_table
    ec2, gateway = table.ec2_backend, route.transit_gateway
    lost = (
        (route.vpc_pcx and route.vpc_pcx._status.code != "active")
        or (route.nat_gateway and route.nat_gateway.state == "deleted")
        or (route.interface and route.interface.status != "in-use")
        or (gateway and not _is_attached(ec2, table.vpc_id, gateway.id))
    )
    return "blackhole" if lost else "active"


def _is_attached(ec2: Any, vpc_id: str, gateway_id: str) -> bool:
    return any(
        (each.transit_gateway_id, each.resource_id, each.state) == (gateway_id, vpc_id, "available")
        for each in ec2.transit_gateway_attachments.values()
    )


@mend(VPCPeeringConnectionBackend)
def create_vpc_peering_connection(
    original: Original, ec2: Any, vpc: Any, peer: Any, *args: Any
) -> Any:
    """A request between VPCs whose ranges overlap is taken, and then fails."""
    peering = original(ec2, vpc, peer, *args)
    if any(ours.overlaps(theirs) for ours, theirs in product(vpc_ranges(vpc), vpc_ranges(peer))):
        peering._status.code, peering._status.message = "failed", "The CIDR ranges overlap"
    return peering


@mend(EC2Response)
def describe_vpc_peering_connections(original: Original, call: Any) -> ActionResult:
    """moto ignores the filters."""
    fields = {"status-code": "_status.code", "vpc-peering-connection-id": "id"}
    for side, vpc in (("requester", "vpc"), ("accepter", "peer_vpc")):
        for name, field in (
            ("vpc-id", "id"),
            ("cidr-block", "cidr_block"),
            ("owner-id", "owner_id"),
        ):
            fields[f"{side}-vpc-info.{name}"] = f"{vpc}.{field}"
    peerings = original(call).result["VpcPeeringConnections"]
    return ActionResult({"VpcPeeringConnections": matching(call, peerings, fields, tagged="id")})
