"""Where an endpoint sends its clients' packets."""

from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.client_vpn.model import find_endpoint
from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import matching
from sandbox.cloud.ec2.ranges import parse_range
from sandbox.cloud.mending import supply

ROUTES_A_SUBNET = 100


@supply(EC2Response)
def create_client_vpn_route(call: Any) -> ActionResult:
    endpoint, target = find_endpoint(call), call.params.get("TargetVpcSubnetId")
    destination = parse_range(call.params["DestinationCidrBlock"])
    if target == "local":
        if destination != endpoint.clients:
            raise invalid(f"A local route must lead to the client range, {endpoint.clients}")
    elif all(subnet.id != target for subnet in endpoint.subnets.values()):
        message = f"{target} is not associated with {endpoint.id}"
        raise EC2ClientError("InvalidClientVpnActiveAssociationNotFound", message)
    elif destination.prefixlen and destination.overlaps(endpoint.clients):
        raise invalid(f"The route to {destination} overlaps the client range {endpoint.clients}")
    if (destination, target) in endpoint.routes:
        message = f"{endpoint.id} has a route to {destination} through {target}"
        raise EC2ClientError("InvalidClientVpnDuplicateRoute", message)
    if sum(subnet == target for _, subnet in endpoint.routes) >= ROUTES_A_SUBNET:
        message = f"A target network has at most {ROUTES_A_SUBNET} routes"
        raise EC2ClientError("ClientVpnRouteLimitExceeded", message)
    route = {"Origin": "add-route", "Description": call.params.get("Description")}
    endpoint.routes[destination, target] = route
    return ActionResult({"Status": {"Code": "creating"}})


@supply(EC2Response)
def delete_client_vpn_route(call: Any) -> ActionResult:
    endpoint, target = find_endpoint(call), call.params.get("TargetVpcSubnetId")
    destination = parse_range(call.params["DestinationCidrBlock"])
    if (destination, target) not in endpoint.routes:
        message = f"{endpoint.id} has no route to {destination} through {target}"
        raise EC2ClientError("InvalidClientVpnRouteNotFound", message)
    if endpoint.routes[destination, target]["Origin"] == "associate":
        raise invalid(f"The route to {destination} goes only when {target} is disassociated")
    del endpoint.routes[destination, target]
    return ActionResult({"Status": {"Code": "deleting"}})


@supply(EC2Response)
def describe_client_vpn_routes(call: Any) -> ActionResult:
    endpoint = find_endpoint(call)
    rows = [
        {
            "ClientVpnEndpointId": endpoint.id,
            "DestinationCidr": str(destination),
            "TargetSubnet": target,
            "Type": "Nat",
            "Status": {"Code": "active"},
            **route,
        }
        for (destination, target), route in endpoint.routes.items()
    ]
    fields = {
        "destination-cidr": "DestinationCidr",
        "origin": "Origin",
        "target-subnet": "TargetSubnet",
    }
    return ActionResult({"Routes": matching(call, rows, fields)})
