"""A transit gateway's routes. Only static ones are stored: the rest follow from the attachments."""

from collections.abc import Callable
from ipaddress import IPv4Network
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import next_page
from sandbox.cloud.ec2.ranges import parse_range, vpc_ranges
from sandbox.cloud.ec2.transit_gateway_tables import attachment_for, find_table, propagating
from sandbox.cloud.mending import Original, mend, supply

Route = dict[str, Any]

MOST_RESULTS = 1000
FIELDS = {"type": "Type", "state": "State", "prefix-list-id": "PrefixListId"}
TARGET_FIELDS = {
    "attachment.transit-gateway-attachment-id": "TransitGatewayAttachmentId",
    "attachment.resource-id": "ResourceId",
    "attachment.resource-type": "ResourceType",
}
SEARCHES: dict[str, Callable[[IPv4Network, IPv4Network], bool]] = {
    "route-search.exact-match": IPv4Network.__eq__,
    "route-search.subnet-of-match": IPv4Network.subnet_of,
    "route-search.supernet-of-match": IPv4Network.supernet_of,
}


@mend(EC2Response)
def create_transit_gateway_route(_: Original, call: Any) -> ActionResult:
    table, destination = _addressed(call)
    if destination in table.routes:
        raise EC2ClientError("RouteAlreadyExists", f"{table.id} has a route to {destination}")
    return _store(call, table, destination)


@supply(EC2Response)
def replace_transit_gateway_route(call: Any) -> ActionResult:
    return _store(call, *_existing(call))


@mend(EC2Response)
def delete_transit_gateway_route(_: Original, call: Any) -> ActionResult:
    table, destination = _existing(call)
    route = _route(destination, "static", table.routes.pop(destination))
    return ActionResult({"Route": route | {"State": "deleted"}})


@mend(EC2Response)
def search_transit_gateway_routes(_: Original, call: Any) -> ActionResult:
    routes = _routes(find_table(call.ec2_backend, call.params["TransitGatewayRouteTableId"]))
    filters = call._filters_from_querystring()
    if not filters:
        raise EC2ClientError("MissingParameter", "The request must contain the parameter Filters")
    chosen = set(routes).intersection(*(_passing(routes, *each) for each in filters.items()))
    page, token = next_page(call, [routes[key] for key in sorted(chosen)], MOST_RESULTS)
    return ActionResult(
        {"Routes": page, "AdditionalRoutesAvailable": token is not None, "NextToken": token}
    )


def _routes(table: Any) -> dict[IPv4Network, Route]:
    """A static route hides a propagated one of the same prefix."""
    ec2, routes = table.ec2_backend, dict[IPv4Network, Route]()
    for attachment in map(ec2.transit_gateway_attachments.get, propagating(table)):
        if vpc := ec2.vpcs.get(attachment.resource_id):
            for block in vpc_ranges(vpc):
                routes.setdefault(block, _route(block, "propagated", attachment))
    return routes | {key: _route(key, "static", target) for key, target in table.routes.items()}


def _route(destination: IPv4Network, kind: str, attachment: Any) -> Route:
    route = {"DestinationCidrBlock": str(destination), "Type": kind}
    if attachment is None or attachment.state == "deleted":
        return route | {"State": "blackhole"}
    target = {
        "TransitGatewayAttachmentId": attachment.id,
        "ResourceId": attachment.resource_id,
        "ResourceType": attachment.resource_type,
    }
    return {**route, "State": "active", "TransitGatewayAttachments": [target]}


def _passing(routes: dict[IPv4Network, Route], name: str, values: list[str]) -> set[IPv4Network]:
    if name in FIELDS:
        return {key for key, route in routes.items() if route.get(FIELDS[name]) in values}
    if name in TARGET_FIELDS:
        return {
            key
            for key, route in routes.items()
            for target in route.get("TransitGatewayAttachments", ())
            if target[TARGET_FIELDS[name]] in values
        }
    if name in SEARCHES:
        return {key for key in routes for text in values if SEARCHES[name](key, parse_range(text))}
    if name == "route-search.longest-prefix-match":
        covering = (_passing(routes, "route-search.supernet-of-match", [text]) for text in values)
        return {max(keys, key=lambda key: key.prefixlen) for keys in covering if keys}
    raise invalid(f"The filter '{name}' is invalid")


def _addressed(call: Any) -> tuple[Any, IPv4Network]:
    table = find_table(call.ec2_backend, call.params["TransitGatewayRouteTableId"])
    return table, parse_range(call.params["DestinationCidrBlock"])


def _existing(call: Any) -> tuple[Any, IPv4Network]:
    table, destination = _addressed(call)
    if destination not in table.routes:
        message = f"{table.id} has no static route to {destination}"
        raise EC2ClientError("InvalidRoute.NotFound", message)
    return table, destination


def _store(call: Any, table: Any, destination: IPv4Network) -> ActionResult:
    target = call.params.get("TransitGatewayAttachmentId")
    if call.params.get("Blackhole"):
        table.routes[destination] = None
    elif target:
        table.routes[destination] = attachment_for(table, target)
    else:
        raise EC2ClientError("MissingParameter", "Give TransitGatewayAttachmentId or Blackhole")
    return ActionResult({"Route": _route(destination, "static", table.routes[destination])})
