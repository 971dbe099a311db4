"""Turns EC2's answers into the parts of a snapshot."""

from collections.abc import Callable, Iterator
from ipaddress import IPv4Network
from typing import Any, Literal

from infra.aws.ec2 import by_key
from infra.plan.names import CLUSTER_TAG, FLEET_TAG, ROLE_TAG
from kubespoke.operations.isolation import snapshot as model
from kubespoke.operations.isolation.spans import addresses, ports

Answer = dict[str, Any]
Entries = Callable[[str], list[str]]
"""Gives a prefix list's IPv4 CIDRs."""

_TARGETS = (
    "TransitGatewayId",
    "NatGatewayId",
    "VpcPeeringConnectionId",
    "NetworkInterfaceId",
    "InstanceId",
    "GatewayId",
    "LocalGatewayId",
    "CarrierGatewayId",
    "CoreNetworkArn",
    "OdbNetworkArn",
)


def tag(answer: Answer, key: str) -> str | None:
    return by_key(answer.get("Tags") or answer.get("TagSet") or ()).get(key)


def vpc(answer: Answer) -> model.Vpc:
    blocks = answer["CidrBlockAssociationSet"]
    return model.Vpc(
        id=answer["VpcId"],
        addresses=addresses(*(b["CidrBlock"] for b in blocks if _holds(b["CidrBlockState"]))),
        fleet=tag(answer, FLEET_TAG),
        cluster=tag(answer, CLUSTER_TAG),
        has_ipv6=any(
            _holds(block["Ipv6CidrBlockState"])
            for block in answer.get("Ipv6CidrBlockAssociationSet", ())
        ),
    )


def subnets(found: list[Answer], tables: list[Answer]) -> tuple[model.Subnet, ...]:
    chosen = {link.get("SubnetId"): t["RouteTableId"] for t in tables for link in _links(t)}
    return tuple(
        model.Subnet(
            id=each["SubnetId"],
            vpc=each["VpcId"],
            zone=each["AvailabilityZone"],
            addresses=addresses(*filter(None, [each.get("CidrBlock")])),
            table=chosen.get(each["SubnetId"]),
        )
        for each in found
    )


def vpc_table(answer: Answer, entries: Entries) -> model.RouteTable:
    routes: list[model.Route] = []
    for route in answer["Routes"]:
        target = next(filter(None, map(route.get, _TARGETS)), "a target of an unknown kind")
        target = model.INTERNET if target.startswith("igw-") else target
        propagated = route.get("Origin") == "EnableVgwRoutePropagation"
        routes += _routes(route, target, propagated, route.get("DestinationPrefixListId"), entries)
    main_of = answer["VpcId"] if any(link.get("Main") for link in _links(answer)) else None
    return model.RouteTable(id=answer["RouteTableId"], routes=tuple(routes), main_of=main_of)


def gateway_table(id_: str, found: list[Answer], entries: Entries) -> model.RouteTable:
    routes: list[model.Route] = []
    for route in found:
        # Only VPNs and their like share a route, and none of them can be followed.
        first = (route.get("TransitGatewayAttachments") or [{}])[0]
        target = first.get("TransitGatewayAttachmentId", "a target of an unknown kind")
        propagated = route["Type"] == "propagated"
        routes += _routes(route, target, propagated, route.get("PrefixListId"), entries)
    return model.RouteTable(id=id_, routes=tuple(routes))


def attachments(
    found: list[Answer], of_vpcs: list[Answer], tables: list[Answer]
) -> tuple[model.Attachment, ...]:
    subnet_ids = {each["TransitGatewayAttachmentId"]: each["SubnetIds"] for each in of_vpcs}
    visible = {table["TransitGatewayId"] for table in tables}

    def table(each: Answer) -> str | None:
        link = each.get("Association") or {}
        if link and _holds(link):
            return link.get("TransitGatewayRouteTableId") or link["TransitGatewayPolicyTableId"]  # type: ignore[no-any-return]
        # Another account's gateway shows no tables, so it stands in for the one that it hides.
        return None if each["TransitGatewayId"] in visible else each["TransitGatewayId"]

    return tuple(
        model.Attachment(
            id=each["TransitGatewayAttachmentId"],
            gateway=each["TransitGatewayId"],
            vpc=each["ResourceId"],
            subnets=tuple(subnet_ids.get(each["TransitGatewayAttachmentId"], ())),
            table=table(each),
        )
        for each in found
        if each["ResourceType"] == "vpc" and each["State"] in ("pending", "available", "modifying")
    )


def peerings(found: list[Answer]) -> tuple[model.Peering, ...]:
    return tuple(
        model.Peering(
            id=each["VpcPeeringConnectionId"],
            vpcs=(each["RequesterVpcInfo"]["VpcId"], each["AccepterVpcInfo"]["VpcId"]),
        )
        for each in found
        if each["Status"]["Code"] in ("provisioning", "active")
    )


def nats(found: list[Answer]) -> tuple[model.Nat, ...]:
    return tuple(
        model.Nat(
            id=each["NatGatewayId"],
            subnet=each["SubnetId"],
            addresses=addresses(*_values(each, "NatGatewayAddresses", "PrivateIp")),
        )
        for each in found
        if each["State"] in ("pending", "available") and each.get("SubnetId")
    )


def group(answer: Answer, entries: Entries) -> model.Group:
    def rules(direction: Literal["in", "out"], key: str) -> Iterator[model.Rule]:
        for rule in answer.get(key, ()):
            listed = map(entries, _values(rule, "PrefixListIds", "PrefixListId"))
            ranges = [*_values(rule, "IpRanges", "CidrIp"), *(c for each in listed for c in each)]
            yield model.Rule(
                direction=direction,
                ports=ports(rule["IpProtocol"], rule.get("FromPort", 0), rule.get("ToPort", 65535)),
                addresses=addresses(*ranges),
                groups=_values(rule, "UserIdGroupPairs", "GroupId"),
            )

    both = (*rules("in", "IpPermissions"), *rules("out", "IpPermissionsEgress"))
    return model.Group(id=answer["GroupId"], rules=both)


def interfaces(found: list[Answer]) -> tuple[model.Interface, ...]:
    return tuple(
        model.Interface(
            id=each["NetworkInterfaceId"],
            subnet=each["SubnetId"],
            addresses=addresses(
                *_values(each, "PrivateIpAddresses", "PrivateIpAddress"),
                *_values(each, "Ipv4Prefixes", "Ipv4Prefix"),
            ),
            groups=_values(each, "Groups", "GroupId"),
            description=each.get("Description", ""),
            role=tag(each, ROLE_TAG),
        )
        for each in found
        if each.get("InterfaceType") not in ("natGateway", "nat_gateway", "transit_gateway")
    )


def endpoint(
    answer: Answer, networks: list[Answer], routes: list[Answer], rules: list[Answer]
) -> model.VpnEndpoint:
    def active(found: list[Answer]) -> list[Answer]:
        return [each for each in found if each["Status"]["Code"] in ("active", "associated")]

    def ranges(found: Iterator[Answer] | list[Answer]) -> list[str]:
        return [each["DestinationCidr"] for each in found if ":" not in each["DestinationCidr"]]

    return model.VpnEndpoint(
        id=answer["ClientVpnEndpointId"],
        vpc=answer.get("VpcId"),
        groups=tuple(answer.get("SecurityGroupIds", ())),
        routes={
            subnet: addresses(*ranges(r for r in active(routes) if r.get("TargetSubnet") == subnet))
            for subnet in (network["TargetNetworkId"] for network in active(networks))
        },
        authorized=addresses(*ranges(active(rules))),
    )


def _routes(
    route: Answer, target: str, propagated: bool, prefix_list: str | None, entries: Entries
) -> Iterator[model.Route]:
    for cidr in entries(prefix_list) if prefix_list else [route.get("DestinationCidrBlock")]:
        if cidr and ":" not in cidr:
            yield model.Route(
                destination=IPv4Network(cidr, strict=False),
                target=model.BLACKHOLE if route.get("State") == "blackhole" else target,
                propagated=propagated,
                prefix_list=prefix_list,
            )


def _links(table: Answer) -> list[Answer]:
    return [link for link in table["Associations"] if _holds(link.get("AssociationState", {}))]


def _holds(association: Answer) -> bool:
    return association.get("State") not in ("disassociated", "failed")


def _values(answer: Answer, items: str, key: str) -> tuple[str, ...]:
    return tuple(item[key] for item in answer.get(items, ()) if item.get(key))
