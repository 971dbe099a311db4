"""Reads a region's network through EC2's API.

The account may change between two calls, so an id in one answer may be missing from another.
"""

from collections import defaultdict
from collections.abc import Iterator
from ipaddress import IPv4Network
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from sandbox.network.topology import (
    ICMP,
    TCP,
    UDP,
    Attachment,
    Group,
    Interface,
    Nat,
    Route,
    Rule,
    Service,
    Subnet,
    Topology,
    Vpn,
)

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client

VPN_INTERFACE = "ClientVPN Endpoint resource, EndpointID: "
PROTOCOLS = {"icmp": ICMP, "tcp": TCP, "udp": UDP, "icmpv6": 58}
TARGETS = ("GatewayId", "NatGatewayId", "TransitGatewayId", "VpcPeeringConnectionId")


def read_topology(ec2: "EC2Client") -> Topology:
    return _Survey(ec2).topology()


class _Survey:
    def __init__(self, ec2: Any) -> None:
        self._ec2 = ec2
        self._prefix_lists: dict[str, list[str]] = {}

    def topology(self) -> Topology:
        described = self._list("network_interfaces", "NetworkInterfaces[?PrivateIpAddress]")
        interfaces = {each["NetworkInterfaceId"]: _interface(each) for each in described}
        nats = {
            each["NatGatewayId"]: Nat(
                interface=interfaces.pop(id_), public=each.get("ConnectivityType") != "private"
            )
            for each in self._list("nat_gateways", "NatGateways[?State=='available']")
            if (id_ := each["NatGatewayAddresses"][0]["NetworkInterfaceId"]) in interfaces
        }
        landings: defaultdict[str, dict[str, Interface]] = defaultdict(dict)
        for each in described:
            if each.get("Description", "").startswith(VPN_INTERFACE) and each["RequesterManaged"]:
                endpoint = each["Description"].removeprefix(VPN_INTERFACE)
                id_ = each["NetworkInterfaceId"]
                landings[endpoint][id_] = interfaces.pop(id_)
        return Topology(
            interfaces=interfaces,
            nats=nats,
            vpns=dict(vpn for each in landings.items() for vpn in self._vpns(*each)),
            subnets=dict(self._subnets()),
            attachments=dict(self._attachments()),
            groups={
                each["GroupId"]: Group(
                    inbound=tuple(self._rules(each.get("IpPermissions", []))),
                    outbound=tuple(self._rules(each.get("IpPermissionsEgress", []))),
                )
                for each in self._list("security_groups", "SecurityGroups[]")
            },
            internet_gateways={
                each["InternetGatewayId"]: each["Attachments"][0]["VpcId"]
                for each in self._list("internet_gateways", "InternetGateways[?Attachments]")
            },
            peerings={
                each["VpcPeeringConnectionId"]: frozenset(
                    each[side]["VpcId"] for side in ("RequesterVpcInfo", "AccepterVpcInfo")
                )
                for each in self._list(
                    "vpc_peering_connections", "VpcPeeringConnections[?Status.Code=='active']"
                )
            },
        )

    def _subnets(self) -> Iterator[tuple[str, Subnet]]:
        subnets = self._list("subnets", "Subnets[]")
        s3 = self._list("vpc_endpoints", "VpcEndpoints[?ends_with(ServiceName, '.s3')]")
        endpoints = {each["VpcEndpointId"] for each in s3}
        tables = {}  # by subnet, and the main ones by VPC
        for table in self._list("route_tables", "RouteTables[]"):
            routes = tuple(
                Route(destination, next((each[key] for key in TARGETS if key in each), None))
                if each.get("State") != "blackhole"
                else Route(destination, None)
                for each in table["Routes"]
                for destination in self._ranges(
                    each.get("DestinationCidrBlock"), each.get("DestinationPrefixListId")
                )
            )
            to_s3 = any(each.get("GatewayId") in endpoints for each in table["Routes"])
            for each in table.get("Associations", []):
                tables[table["VpcId"] if each.get("Main") else each.get("SubnetId")] = routes, to_s3
        for each in subnets:
            id_, vpc, zone = each["SubnetId"], each["VpcId"], each["AvailabilityZone"]
            routes, to_s3 = tables.get(id_, tables.get(vpc, ((), False)))
            yield id_, Subnet(vpc=vpc, zone=zone, routes=routes, s3_endpoint=to_s3)

    def _attachments(self) -> Iterator[tuple[str, Attachment]]:
        associated = {
            each["TransitGatewayAttachmentId"]: each["Association"]["TransitGatewayRouteTableId"]
            for each in self._list(
                "transit_gateway_attachments",
                "TransitGatewayAttachments[?Association.State=='associated']",
            )
        }
        tables = {table: tuple(self._gateway_routes(table)) for table in set(associated.values())}
        for each in self._list(
            "transit_gateway_vpc_attachments", "TransitGatewayVpcAttachments[?State=='available']"
        ):
            id_ = each["TransitGatewayAttachmentId"]
            attachment = Attachment(
                gateway=each["TransitGatewayId"],
                vpc=each["VpcId"],
                subnets=tuple(each["SubnetIds"]),
                routes=tables.get(associated.get(id_), ()),
            )
            yield id_, attachment

    def _gateway_routes(self, table: str) -> Iterator[Route]:
        routes = self._ec2.search_transit_gateway_routes(
            TransitGatewayRouteTableId=table,
            Filters=[{"Name": "state", "Values": ["active", "blackhole"]}],
        )["Routes"]
        for each in sorted(routes, key=lambda route: route["Type"] != "static"):
            targets = each.get("TransitGatewayAttachments") if each["State"] == "active" else None
            target = targets[0]["TransitGatewayAttachmentId"] if targets else None
            for block in self._ranges(each.get("DestinationCidrBlock"), each.get("PrefixListId")):
                yield Route(block, target)

    def _vpns(self, endpoint: str, landings: dict[str, Interface]) -> Iterator[tuple[str, Vpn]]:
        def active(kind: str, key: str) -> list[Any]:
            return self._list(kind, f"{key}[?Status.Code=='active']", ClientVpnEndpointId=endpoint)

        def destinations(found: list[Any]) -> tuple[IPv4Network, ...]:
            return tuple(block for each in found for block in self._ranges(each["DestinationCidr"]))

        routes = active("client_vpn_routes", "Routes")
        # The operator counts as a member of every group, so any rule will do.
        authorized = destinations(active("client_vpn_authorization_rules", "AuthorizationRules"))
        for id_, interface in landings.items():
            routed = destinations([r for r in routes if r["TargetSubnet"] == interface.subnet])
            yield id_, Vpn(interface=interface, routed=routed, authorized=authorized)

    def _rules(self, permissions: list[dict[str, Any]]) -> Iterator[Rule]:
        for each in permissions:
            peers: list[IPv4Network | str] = [
                p["GroupId"] for p in each.get("UserIdGroupPairs", [])
            ]
            for listed in (*each.get("IpRanges", []), *each.get("PrefixListIds", [])):
                peers += self._ranges(listed.get("CidrIp"), listed.get("PrefixListId"))
            yield from (Rule(_service(each), peer) for peer in peers)

    def _ranges(self, cidr: str | None, prefix_list: str | None = None) -> list[IPv4Network]:
        cidrs = [cidr] if cidr else self._entries(prefix_list) if prefix_list else []
        return [IPv4Network(each, strict=False) for each in cidrs if ":" not in each]

    def _entries(self, prefix_list: str) -> list[str]:
        if prefix_list not in self._prefix_lists:
            pages = self._ec2.get_paginator("get_managed_prefix_list_entries")
            try:
                entries = list(pages.paginate(PrefixListId=prefix_list).search("Entries[].Cidr"))
            except ClientError:  # a list that is gone must not keep the rest from being read
                entries = []
            self._prefix_lists[prefix_list] = list(filter(None, entries))
        return self._prefix_lists[prefix_list]

    def _list(self, kind: str, query: str, **request: str) -> list[Any]:
        pages = self._ec2.get_paginator(f"describe_{kind}").paginate(**request)
        return list(filter(None, pages.search(query)))


def _interface(described: dict[str, Any]) -> Interface:
    blocks = [
        described["PrivateIpAddress"],
        *(each["PrivateIpAddress"] for each in described.get("PrivateIpAddresses", [])),
        *(each["Ipv4Prefix"] for each in described.get("Ipv4Prefixes", [])),
    ]
    groups = tuple(each["GroupId"] for each in described.get("Groups", []))
    may_have_none = described.get("InterfaceType") in ("nat_gateway", "network_load_balancer")
    return Interface(
        subnet=described["SubnetId"],
        blocks=tuple(map(IPv4Network, dict.fromkeys(blocks))),
        groups=None if may_have_none and not groups else groups,
    )


def _service(permission: dict[str, Any]) -> Service:
    name = permission["IpProtocol"].lower()
    protocol = PROTOCOLS.get(name) or int(name)
    first, last = permission.get("FromPort", -1), permission.get("ToPort", -1)
    if first == -1 or protocol not in (ICMP, TCP, UDP):
        return Service(protocol)
    if protocol == ICMP:  # the "ports" are a type and a code
        return Service(ICMP, 256 * first + max(last, 0), 256 * first + last % 256)
    return Service(protocol, first, last)
