"""Transit gateways, their attachments and their route tables."""

from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import (
    DuplicateTransitGatewayAttachmentError,
    EC2ClientError,
    InvalidTransitGatewayID,
)
from moto.ec2.models.transit_gateway import TransitGatewayBackend
from moto.ec2.models.transit_gateway_attachments import (
    TransitGatewayAttachment,
    TransitGatewayAttachmentBackend,
    TransitGatewayVpcAttachment,
)
from moto.ec2.models.transit_gateway_route_tables import (
    TransitGatewayRelations,
    TransitGatewayRouteTableBackend,
)
from moto.ec2.responses import EC2Response

from sandbox.cloud.mending import Original, mend


@mend(TransitGatewayBackend)
def create_transit_gateway(original: Original, ec2: Any, **options: Any) -> Any:
    """A gateway has a default route table only for the default switches that are on."""
    gateway = original(ec2, **options)
    table = gateway.default_route_table
    table.default_association_route_table = _is_on(gateway, "Association")
    table.default_propagation_route_table = _is_on(gateway, "Propagation")
    off = [switch for switch in ("Association", "Propagation") if not _is_on(gateway, switch)]
    for switch in off:
        del gateway.options[f"{switch}DefaultRouteTableId"]
    if len(off) == 2:
        del ec2.transit_gateways_route_tables[table.id]
    return gateway


def _is_on(gateway: Any, switch: str) -> bool:
    return bool(gateway.options[f"DefaultRouteTable{switch}"] == "enable")


@mend(EC2Response)
def create_transit_gateway_vpc_attachment(_: Original, call: Any) -> Any:
    """An attachment keeps its tags, and joins the default table only as the switches say."""
    ec2, vpc_id = call.ec2_backend, call.params["VpcId"]
    gateway_id = call.params["TransitGatewayId"]
    gateway = ec2.transit_gateways.get(gateway_id)
    if gateway is None:
        raise InvalidTransitGatewayID(gateway_id, f"Transit Gateway {gateway_id} does not exist")
    same = {"transit-gateway-id": [gateway_id], "vpc-id": [vpc_id], "state": ["available"]}
    if ec2.describe_transit_gateway_vpc_attachments(filters=same):
        raise DuplicateTransitGatewayAttachmentError(gateway_id)
    zones = [ec2.get_subnet(subnet).availability_zone for subnet in call.params["SubnetIds"]]
    if len(set(zones)) < len(zones):
        raise EC2ClientError("DuplicateSubnetsInSameZone", "Give one subnet for each zone")
    tags = call._parse_tag_specification().get("transit-gateway-attachment", {})
    attachment = TransitGatewayVpcAttachment(
        ec2, gateway, vpc_id, call.params["SubnetIds"], tags, call.params.get("Options")
    )
    ec2.transit_gateway_attachments[attachment.id] = attachment
    default = gateway.default_route_table.id
    if _is_on(gateway, "Association"):
        ec2.associate_transit_gateway_route_table(attachment.id, default)
    if _is_on(gateway, "Propagation"):
        ec2.enable_transit_gateway_route_table_propagation(attachment.id, default)
    return ActionResult({"TransitGatewayVpcAttachment": attachment})


@mend(TransitGatewayAttachmentBackend)
def delete_transit_gateway_vpc_attachment(
    _: Original, ec2: Any, transit_gateway_attachment_id: str
) -> Any:
    """A deleted attachment leaves every route table, and stays visible as `deleted`."""
    attachment = ec2.transit_gateway_attachments[transit_gateway_attachment_id]
    attachment.state = "deleted"
    for table in ec2.transit_gateways_route_tables.values():
        table.route_table_associations.pop(attachment.id, None)
        ec2.disable_route_table_propagation(attachment.id, table.id)
    return attachment


@mend(TransitGatewayAttachment)
def association(_: Original, attachment: Any) -> Any:
    """The table that it is associated with now. moto always shows the default one."""
    for table in attachment.ec2_backend.transit_gateways_route_tables.values():
        if attachment.id in table.route_table_associations:
            return {"State": "associated", "TransitGatewayRouteTableId": table.id}
    return None


@mend(TransitGatewayRouteTableBackend)
def set_route_table_association(
    original: Original,
    ec2: Any,
    transit_gateway_attachment_id: str,
    transit_gateway_route_table_id: str,
) -> None:
    """An attachment is associated with one table at most."""
    attachment = ec2.transit_gateway_attachments[transit_gateway_attachment_id]
    if attachment.association:
        raise EC2ClientError("Resource.AlreadyAssociated", f"{attachment.id} has a route table")
    original(ec2, attachment.id, transit_gateway_route_table_id)


@mend(TransitGatewayRouteTableBackend)
def disable_transit_gateway_route_table_propagation(_: Original, ec2: Any, **ids: str) -> Any:
    """An attachment may propagate to many tables. moto can undo only one of them."""
    ec2.disable_route_table_propagation(**ids)
    return TransitGatewayRelations(ec2, **ids, state="disabled")


@mend(TransitGatewayRouteTableBackend)
def create_transit_gateway_route(original: Original, ec2: Any, **route: Any) -> Any:
    """A table has one static route for a destination, and a route has a list of attachments."""
    table = ec2.transit_gateways_route_tables[route["transit_gateway_route_table_id"]]
    destination = route["destination_cidr_block"]
    if destination in table.routes:
        raise EC2ClientError("RouteAlreadyExists", f"{table.id} has a route to {destination}")
    created = original(ec2, **route)
    if target := created.get("transitGatewayAttachments"):
        created["transitGatewayAttachments"] = [target]
    return created
