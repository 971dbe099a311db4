"""Which attachments a transit gateway's route table serves, and which it learns routes from."""

from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.transit_gateway_route_tables import (
    TransitGatewayRelations,
    TransitGatewayRouteTableBackend,
)
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import matching
from sandbox.cloud.ec2.transit_gateways import find_attachment
from sandbox.cloud.mending import Original, mend, supply


def find_table(ec2: Any, table_id: str) -> Any:
    table = ec2.transit_gateways_route_tables.get(table_id)
    if table is None or table.state == "deleted":
        message = f"Transit Gateway Route Table {table_id} was deleted or does not exist"
        raise EC2ClientError("InvalidRouteTableID.NotFound", message)
    return table


def attachment_for(table: Any, attachment_id: str) -> Any:
    attachment = find_attachment(table.ec2_backend, attachment_id)
    gateways = attachment.transit_gateway_id, attachment.resource_id  # a peering has two
    if table.transit_gateway_id not in gateways:
        message = f"{attachment.id} and {table.id} belong to different transit gateways"
        raise invalid(message)
    return attachment


def propagating(table: Any) -> list[str]:
    return [row.transitGatewayAttachmentId for row in table.route_table_propagation]


@mend(TransitGatewayRouteTableBackend)
def associate_transit_gateway_route_table(
    original: Original,
    ec2: Any,
    transit_gateway_attachment_id: str,
    transit_gateway_route_table_id: str,
) -> Any:
    """An attachment is associated with one table at most."""
    table = find_table(ec2, transit_gateway_route_table_id)
    attachment = attachment_for(table, transit_gateway_attachment_id)
    if attachment.association:
        raise EC2ClientError("Resource.AlreadyAssociated", f"{attachment.id} has a route table")
    return original(ec2, attachment.id, table.id)


@mend(TransitGatewayRouteTableBackend)
def disassociate_transit_gateway_route_table(
    original: Original, ec2: Any, attachment_id: str, table_id: str
) -> Any:
    """Only the table that it is associated with can be left."""
    if attachment_id not in find_table(ec2, table_id).route_table_associations:
        message = f"{attachment_id} is not associated with {table_id}"
        raise EC2ClientError("InvalidAssociation.NotFound", message)
    return original(ec2, attachment_id, table_id)


@mend(TransitGatewayRouteTableBackend)
def enable_transit_gateway_route_table_propagation(
    original: Original,
    ec2: Any,
    transit_gateway_attachment_id: str,
    transit_gateway_route_table_id: str,
) -> Any:
    """An attachment propagates to a table once."""
    table = find_table(ec2, transit_gateway_route_table_id)
    attachment = attachment_for(table, transit_gateway_attachment_id)
    if attachment.id in propagating(table):
        message = f"{attachment.id} propagates to {table.id} already"
        raise EC2ClientError("TransitGatewayRouteTablePropagation.Duplicate", message)
    return original(ec2, attachment.id, table.id)


@mend(TransitGatewayRouteTableBackend)
def disable_transit_gateway_route_table_propagation(_: Original, ec2: Any, **ids: str) -> Any:
    """An attachment may propagate to many tables. moto can undo only one of them."""
    find_table(ec2, ids["transit_gateway_route_table_id"])
    ec2.disable_route_table_propagation(**ids)
    return TransitGatewayRelations(ec2, **ids, state="disabled")


@mend(TransitGatewayRouteTableBackend, "get_transit_gateway_route_table_associations")
@mend(TransitGatewayRouteTableBackend, "get_transit_gateway_route_table_propagations")
def list_attachments(original: Original, ec2: Any, table_id: str, filters: Any) -> Any:
    """A table that does not exist is an error, not an empty table."""
    return original(ec2, find_table(ec2, table_id).id, filters)


@supply(EC2Response)
def get_transit_gateway_attachment_propagations(call: Any) -> ActionResult:
    attachment = find_attachment(call.ec2_backend, call.params["TransitGatewayAttachmentId"])
    rows = [
        {"TransitGatewayRouteTableId": table.id, "State": "enabled"}
        for table in call.ec2_backend.transit_gateways_route_tables.values()
        if table.state != "deleted" and attachment.id in propagating(table)
    ]
    fields = {"transit-gateway-route-table-id": "TransitGatewayRouteTableId"}
    return ActionResult({"TransitGatewayAttachmentPropagations": matching(call, rows, fields)})
