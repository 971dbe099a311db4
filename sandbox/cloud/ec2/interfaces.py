"""Network interfaces and their addresses."""

from collections.abc import Iterable
from ipaddress import ip_address
from typing import Any

from moto.ec2.exceptions import EC2ClientError, InvalidSecurityGroupNotFoundError
from moto.ec2.models.elastic_network_interfaces import (
    Attachment,
    NetworkInterface,
    NetworkInterfaceBackend,
)
from moto.ec2.models.subnets import Subnet
from moto.ec2.responses.elastic_network_interfaces import ElasticNetworkInterfaces

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.prefixes import prefixes_in
from sandbox.cloud.mending import Original, mend

FIRST_USABLE = 4
"""AWS keeps the first four addresses of a subnet, and the last."""
SLOTS_PER_CARD = 1000
"""moto knows no network cards, so its device index counts through all of them."""


@mend(NetworkInterfaceBackend)
def create_network_interface(
    original: Original,
    ec2: Any,
    subnet: Any,
    private_ip_address: str | list[str] | None,
    private_ip_addresses: list[dict[str, Any]] | None = None,
    group_ids: list[str] | None = None,
    *args: Any,
    **options: Any,
) -> Any:
    """An address is free and in the subnet, and groups exist in its VPC. moto checks neither."""
    # moto's other services give the subnet's id.
    subnet = ec2.get_subnet(subnet) if isinstance(subnet, str) else subnet
    require_groups(ec2, subnet.vpc_id, group_ids or ())
    taken = _taken(subnet)
    listed = sorted(private_ip_addresses or (), key=lambda item: not item.get("Primary"))
    # moto's EFS gives a list of one.
    first = private_ip_address[0] if isinstance(private_ip_address, list) else private_ip_address
    asked = [first, *(item["PrivateIpAddress"] for item in listed)]
    wanted = list(dict.fromkeys(filter(None, asked))) or [_next_free(subnet, taken)]
    for address in wanted:
        if not subnet.cidr[FIRST_USABLE] <= ip_address(address) < subnet.cidr[-1]:
            message = f"Address {address} is not in the usable range of {subnet.cidr}"
            raise invalid(message)
        if address in taken:
            raise EC2ClientError("InvalidIPAddress.InUse", f"Address {address} is in use")
    addresses = [{"PrivateIpAddress": item, "Primary": item == wanted[0]} for item in wanted]
    return original(ec2, subnet, wanted[0], addresses, group_ids, *args, **options)


@mend(Subnet)
def get_available_subnet_ip(_: Original, subnet: Any, _owner: Any) -> str:
    """Services such as EFS draw from the same addresses as EC2. moto keeps them apart."""
    return _next_free(subnet, _taken(subnet))


def _taken(subnet: Any) -> set[str]:
    return {
        item["PrivateIpAddress"]
        for interface in subnet.ec2_backend.enis.values()
        if interface.subnet is subnet
        for item in interface.private_ip_addresses
    } | {str(address) for prefix in prefixes_in(subnet) for address in prefix}


def _next_free(subnet: Any, taken: set[str]) -> str:
    """Goes round the subnet, so that a new host seldom gets the address of one that just left."""
    usable = subnet.cidr.num_addresses - FIRST_USABLE - 1
    for _ in range(usable):
        subnet.cursor = (getattr(subnet, "cursor", -1) + 1) % usable
        address = subnet.cidr[FIRST_USABLE + subnet.cursor]
        if str(address) not in taken and address not in subnet._reserved_ips:
            return str(address)
    raise EC2ClientError("InsufficientFreeAddressesInSubnet", f"{subnet.id} has no free address")


def require_groups(ec2: Any, vpc_id: str, group_ids: Iterable[str]) -> None:
    for group_id in group_ids:
        group = ec2.get_security_group_from_id(group_id)
        if group is None or group.vpc_id != vpc_id:
            raise InvalidSecurityGroupNotFoundError(group_id)


def require_free(interface: Any) -> None:
    if interface.status != "available":
        raise EC2ClientError("InvalidNetworkInterface.InUse", f"{interface.id} is in use")


def hand_to_service(interface: Any, kind: str, description: str) -> None:
    """Marks an interface that AWS made for one of its services, and that only AWS may remove."""
    interface.interface_type = kind
    interface.description = description
    interface.requester_managed = True
    interface.status = "in-use"


def place_interfaces(
    ec2: Any, kind: str, description: str, subnets: Iterable[Any], group_ids: list[str]
) -> None:
    """Gives a service one interface in each of these subnets, and none elsewhere."""
    ours = (item for item in ec2.enis.values() if item.requester_managed)
    placed = {item.subnet.id: item for item in ours if item.description == description}
    for subnet in subnets:
        interface = placed.pop(subnet.id, None) or ec2.create_network_interface(
            subnet, None, group_ids=group_ids
        )
        interface._group_set = list(map(ec2.get_security_group_from_id, group_ids))
        hand_to_service(interface, kind, description)
    for interface in placed.values():
        ec2.delete_network_interface(interface.id)


@mend(NetworkInterfaceBackend)
def attach_network_interface(original: Original, ec2: Any, eni_id: str, *args: Any) -> Any:
    """An interface serves one instance at a time."""
    require_free(ec2.get_network_interface(eni_id))
    return original(ec2, eni_id, *args)


@mend(Attachment, "__init__")
def show_attachment(original: Original, attachment: Any, interface: Any) -> None:
    original(attachment, interface)
    slot = int(attachment.device_index)
    attachment.network_card_index, attachment.device_index = divmod(slot, SLOTS_PER_CARD)


@mend(ElasticNetworkInterfaces)
def delete_network_interface(original: Original, call: Any) -> Any:
    """An interface must be detached before it is deleted."""
    require_free(call.ec2_backend.get_network_interface(call._get_param("NetworkInterfaceId")))
    return original(call)


@mend(NetworkInterface)
def group_set(_: Original, interface: Any) -> Any:
    """Groups belong to an interface. moto adds its instance's, which then cannot be taken off."""
    return interface._group_set


@mend(NetworkInterfaceBackend)
def modify_network_interface_attribute(
    original: Original, ec2: Any, eni_id: str, *args: Any
) -> None:
    """An instance shows the groups of its primary interface."""
    original(ec2, eni_id, *args)
    if instance := ec2.get_network_interface(eni_id).instance:
        instance.security_groups = instance.nics[0].group_set
