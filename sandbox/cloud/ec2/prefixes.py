"""The /28 prefixes of network interfaces, which moto lacks."""

from ipaddress import IPv4Network
from typing import Any

from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.models.elastic_network_interfaces import NetworkInterface
from moto.ec2.responses.elastic_network_interfaces import ElasticNetworkInterfaces

from sandbox.cloud.mending import Original, mend

LENGTH = 28


@mend(NetworkInterface, "__init__")
def create_interface(original: Original, interface: Any, *args: Any, **options: Any) -> None:
    interface.ipv4_prefixes = []
    original(interface, *args, **options)


def prefixes_in(subnet: Any) -> set[IPv4Network]:
    return {
        IPv4Network(each["Ipv4Prefix"])
        for interface in _interfaces(subnet)
        for each in interface.ipv4_prefixes
    }


def free_prefixes(subnet: Any, count: int) -> list[dict[str, str]]:
    """Blocks of which no address is in use, with those that are reserved for prefixes first."""
    if not count:
        return []
    addresses = [subnet.cidr[0], subnet.cidr[-1]]  # AWS's own
    for interface in _interfaces(subnet):
        addresses += (each["PrivateIpAddress"] for each in interface.private_ip_addresses)
    taken = prefixes_in(subnet) | {IPv4Network((each, LENGTH), strict=False) for each in addresses}

    def reserved(block: IPv4Network, kind: str) -> bool:
        reservations = subnet._cidr_reservations
        return any(r.reservation_type == kind and block.overlaps(r.cidr) for r in reservations)

    blocks = subnet.cidr.subnets(new_prefix=LENGTH)
    free = [block for block in blocks if block not in taken and not reserved(block, "explicit")]
    if len(free) < count:
        raise EC2ClientError(
            "InsufficientCidrBlocks",
            "The specified subnet does not have enough free cidr blocks to satisfy the request.",
        )
    # Goes round the subnet, so that a new host seldom gets the prefix of one that just left.
    last = getattr(subnet, "last_prefix", subnet.cidr)
    free.sort(key=lambda block: (not reserved(block, "prefix"), block <= last))
    subnet.last_prefix = free[count - 1]
    return [{"Ipv4Prefix": str(block)} for block in free[:count]]


def _interfaces(subnet: Any) -> list[Any]:
    return [each for each in subnet.ec2_backend.enis.values() if each.subnet is subnet]


@mend(ElasticNetworkInterfaces)
def assign_private_ip_addresses(original: Original, call: Any) -> Any:
    if "Ipv4Prefixes" in call.params:
        raise NotImplementedError("choosing an interface's prefixes")
    if not (count := call.params.get("Ipv4PrefixCount")):
        return original(call)
    interface = call.ec2_backend.get_network_interface(call.params["NetworkInterfaceId"])
    assigned = free_prefixes(interface.subnet, count)
    interface.ipv4_prefixes += assigned
    return ActionResult({"NetworkInterfaceId": interface.id, "AssignedIpv4Prefixes": assigned})


@mend(ElasticNetworkInterfaces)
def unassign_private_ip_addresses(original: Original, call: Any) -> Any:
    if not (given := call.params.get("Ipv4Prefixes")):
        return original(call)
    interface = call.ec2_backend.get_network_interface(call.params["NetworkInterfaceId"])
    interface.ipv4_prefixes = [p for p in interface.ipv4_prefixes if p["Ipv4Prefix"] not in given]
    return EmptyResult()
