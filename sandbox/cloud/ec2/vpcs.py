"""Blocks, subnets, NAT gateways and endpoints."""

from typing import Any

from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models import nat_gateways, vpcs
from moto.ec2.models.subnets import SubnetBackend
from moto.ec2.models.vpcs import VPCBackend, VPCEndPoint

from sandbox.cloud.ec2.interfaces import hand_to_service
from sandbox.cloud.mending import Original, mend

# A NAT gateway or an endpoint has an address of its subnet. moto would ask for any in 10.0.0.0/8.
for module in (nat_gateways, vpcs):
    vars(module)["random_private_ip"] = lambda: None


@mend(nat_gateways.NatGatewayBackend)
def create_nat_gateway(original: Original, ec2: Any, **options: Any) -> Any:
    """Its interface belongs to AWS, and is in no security group."""
    gateway = original(ec2, **options)
    gateway.address_set[0]["isPrimary"] = True
    gateway._eni._group_set = []
    hand_to_service(gateway._eni, "nat_gateway", f"Interface for NAT Gateway {gateway.id}")
    return gateway


@mend(nat_gateways.NatGatewayBackend)
def delete_nat_gateway(original: Original, ec2: Any, gateway_id: str) -> Any:
    """Deleting a gateway removes its interface and disassociates its Elastic IP."""
    gateway = original(ec2, gateway_id)
    if ec2.enis.pop(gateway._eni.id, None) and gateway._eni.public_ip:
        ec2.disassociate_address(address=gateway._eni.public_ip)
    return gateway


@mend(VPCBackend)
def associate_vpc_cidr_block(original: Original, ec2: Any, vpc: str, cidr: str, *rest: Any) -> Any:
    """The default VPC's range can only be a VPC's first."""
    if str(cidr).startswith("172.31."):
        raise EC2ClientError("InvalidVpc.Range", f"The CIDR '{cidr}' is restricted")
    return original(ec2, vpc, cidr, *rest)


@mend(SubnetBackend)
def delete_subnet(original: Original, ec2: Any, subnet_id: str) -> Any:
    """A subnet that still has an interface cannot be deleted."""
    if any(interface.subnet.id == subnet_id for interface in ec2.enis.values()):
        raise EC2ClientError("DependencyViolation", f"The subnet {subnet_id} has dependencies")
    return original(ec2, subnet_id)


@mend(VPCEndPoint, "modify")
def modify_endpoint(original: Original, endpoint: Any, *args: Any) -> None:
    """A gateway endpoint has a route in each of its tables, also in those that are added later."""
    ec2, service = endpoint.ec2_backend, endpoint.destination_prefix_list_id
    before = set(endpoint.route_table_ids)
    original(endpoint, *args)
    for table in set(endpoint.route_table_ids) - before:
        ec2.create_route(table, None, gateway_id=endpoint.id, destination_prefix_list_id=service)
    for table in before - set(endpoint.route_table_ids):
        ec2.delete_route(table, service)
