"""Transit gateways and their attachments."""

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
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.interfaces import place_interfaces
from sandbox.cloud.ec2.listings import matching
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
    _check_subnets(ec2, vpc_id, call.params["SubnetIds"])
    tags = call._parse_tag_specification().get("transit-gateway-attachment", {})
    attachment = TransitGatewayVpcAttachment(
        ec2, gateway, vpc_id, call.params["SubnetIds"], tags, call.params.get("Options")
    )
    ec2.transit_gateway_attachments[attachment.id] = attachment
    _place(attachment, attachment.subnet_ids)
    default = gateway.default_route_table.id
    if _is_on(gateway, "Association"):
        ec2.associate_transit_gateway_route_table(attachment.id, default)
    if _is_on(gateway, "Propagation"):
        ec2.enable_transit_gateway_route_table_propagation(attachment.id, default)
    return ActionResult({"TransitGatewayVpcAttachment": attachment})


@mend(TransitGatewayAttachmentBackend)
def modify_transit_gateway_vpc_attachment(original: Original, ec2: Any, **change: Any) -> Any:
    """The interfaces follow the attachment's subnets."""
    attachment = find_attachment(ec2, change["transit_gateway_attachment_id"])
    kept = [id_ for id_ in attachment.subnet_ids if id_ not in change["remove_subnet_ids"]]
    _check_subnets(ec2, attachment.vpc_id, kept + change["add_subnet_ids"])
    original(ec2, **change)
    _place(attachment, attachment.subnet_ids)
    return attachment


@mend(TransitGatewayAttachmentBackend)
def delete_transit_gateway_vpc_attachment(
    _: Original, ec2: Any, transit_gateway_attachment_id: str
) -> Any:
    """A deleted attachment leaves every route table, and stays visible as `deleted`."""
    attachment = find_attachment(ec2, transit_gateway_attachment_id)
    attachment.state = "deleted"
    _place(attachment, [])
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


@mend(EC2Response)
def describe_transit_gateway_attachments(_: Original, call: Any) -> Any:
    """Every filter counts. moto knows three, and forgets the ids when it is given one."""
    ids = call.params.get("TransitGatewayAttachmentIds")
    known = call.ec2_backend.transit_gateway_attachments.values()
    fields = {
        "association.state": "association.State",
        "association.transit-gateway-route-table-id": "association.TransitGatewayRouteTableId",
        "resource-id": "resource_id",
        "resource-owner-id": "resource_owner_id",
        "resource-type": "resource_type",
        "state": "state",
        "transit-gateway-attachment-id": "id",
        "transit-gateway-id": "transit_gateway_id",
        "transit-gateway-owner-id": "transit_gateway_owner_id",
    }
    asked = [attachment for attachment in known if not ids or attachment.id in ids]
    return ActionResult({"TransitGatewayAttachments": matching(call, asked, fields, tagged="id")})


def find_attachment(ec2: Any, attachment_id: str) -> Any:
    attachment = ec2.transit_gateway_attachments.get(attachment_id)
    if attachment is None or attachment.state == "deleted":
        message = f"Transit Gateway Attachment {attachment_id} was deleted or does not exist"
        raise EC2ClientError("InvalidTransitGatewayAttachmentID.NotFound", message)
    return attachment


def _check_subnets(ec2: Any, vpc_id: str, subnet_ids: list[str]) -> None:
    subnets = [ec2.get_subnet(subnet_id) for subnet_id in subnet_ids]
    if any(subnet.vpc_id != vpc_id for subnet in subnets):
        raise invalid(f"Every subnet must be in {vpc_id}")
    if len({subnet.availability_zone for subnet in subnets}) < len(subnets):
        raise EC2ClientError("DuplicateSubnetsInSameZone", "Give one subnet for each zone")


def _place(attachment: Any, subnet_ids: list[str]) -> None:
    ec2 = attachment.ec2_backend
    description = f"Network Interface for Transit Gateway Attachment {attachment.id}"
    place_interfaces(ec2, "transit_gateway", description, map(ec2.get_subnet, subnet_ids), [])
