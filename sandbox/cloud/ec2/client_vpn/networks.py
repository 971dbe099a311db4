"""The subnets through which an endpoint's clients enter a VPC."""

from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response
from moto.ec2.utils import random_id

from sandbox.cloud.ec2.client_vpn.model import find_endpoint
from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.listings import matching
from sandbox.cloud.ec2.ranges import vpc_ranges
from sandbox.cloud.mending import supply


@supply(EC2Response)
def associate_client_vpn_target_network(call: Any) -> ActionResult:
    endpoint = find_endpoint(call)
    subnet = call.ec2_backend.get_subnet(call.params.get("SubnetId"))
    if subnet in endpoint.subnets.values():
        message = f"{subnet.id} is associated with {endpoint.id} already"
        raise EC2ClientError("InvalidClientVpnDuplicateAssociationException", message)
    if endpoint.vpc_id not in (None, subnet.vpc_id):
        message = f"{subnet.id} is not in the endpoint's VPC, {endpoint.vpc_id}"
        raise EC2ClientError("InvalidClientVpnSubnetId.NotFound", message)
    if any(
        each.availability_zone == subnet.availability_zone for each in endpoint.subnets.values()
    ):
        message = f"{endpoint.id} has a subnet in {subnet.availability_zone} already"
        raise EC2ClientError("InvalidClientVpnSubnetId.DuplicateAz", message)
    if subnet.cidr.prefixlen > 27:
        raise invalid(f"{subnet.id} must be a /27 or larger")
    endpoint.join(subnet.vpc_id, endpoint.group_ids)
    association_id = random_id("cvpn-assoc")
    endpoint.subnets[association_id] = subnet
    endpoint.place_interfaces()
    primary = vpc_ranges(call.ec2_backend.get_vpc(subnet.vpc_id))[0]
    endpoint.routes[primary, subnet.id] = {"Origin": "associate", "Description": "Default Route"}
    return ActionResult({"AssociationId": association_id, "Status": {"Code": "associating"}})


@supply(EC2Response)
def disassociate_client_vpn_target_network(call: Any) -> ActionResult:
    endpoint, association_id = find_endpoint(call), call.params["AssociationId"]
    subnet = endpoint.subnets.pop(association_id, None)
    if subnet is None:
        message = f"{endpoint.id} has no association {association_id}"
        raise EC2ClientError("InvalidClientVpnAssociationIdNotFound", message)
    endpoint.place_interfaces()
    endpoint.routes = {key: row for key, row in endpoint.routes.items() if key[1] != subnet.id}
    return ActionResult({"AssociationId": association_id, "Status": {"Code": "disassociating"}})


@supply(EC2Response)
def describe_client_vpn_target_networks(call: Any) -> ActionResult:
    endpoint, ids = find_endpoint(call), call.params.get("AssociationIds")
    rows = [
        {
            "AssociationId": association_id,
            "ClientVpnEndpointId": endpoint.id,
            "VpcId": subnet.vpc_id,
            "TargetNetworkId": subnet.id,
            "SecurityGroups": endpoint.group_ids,
            "Status": {"Code": "associated"},
        }
        for association_id, subnet in endpoint.subnets.items()
        if not ids or association_id in ids
    ]
    fields = {
        "association-id": "AssociationId",
        "target-network-id": "TargetNetworkId",
        "vpc-id": "VpcId",
    }
    return ActionResult({"ClientVpnTargetNetworks": matching(call, rows, fields)})


@supply(EC2Response)
def apply_security_groups_to_client_vpn_target_network(call: Any) -> ActionResult:
    endpoint, vpc_id = find_endpoint(call), call.params["VpcId"]
    if not endpoint.subnets or vpc_id != endpoint.vpc_id:
        message = f"{endpoint.id} has no target network in {vpc_id}"
        raise EC2ClientError("InvalidClientVpnActiveAssociationNotFound", message)
    endpoint.join(vpc_id, call.params.get("SecurityGroupIds"))
    return ActionResult({"SecurityGroupIds": endpoint.group_ids})
