"""Asks EC2 for a region's network. It only reads."""

from typing import Any

import boto3
from botocore import xform_name
from botocore.exceptions import ClientError

from infra.aws.account import PATIENT
from infra.aws.failures import DENIALS, code_of, plain_errors
from kubespoke.operations.isolation import answers
from kubespoke.operations.isolation.answers import Answer
from kubespoke.operations.isolation.snapshot import RouteTable, Snapshot, VpnEndpoint


def read_account(session: boto3.Session) -> Snapshot:
    with plain_errors("read the account's network"):
        return _Reader(session.client("ec2", config=PATIENT)).snapshot()


class _Reader:
    def __init__(self, ec2: Any) -> None:
        self._ec2 = ec2
        self._denied: set[str] = set()
        self._names: dict[str, str] = {}
        self._prefix_lists: dict[str, list[str]] = {}

    def snapshot(self) -> Snapshot:
        listed, entries = self._list, self._entries
        tables = listed("RouteTables", "RouteTableId")
        gateway_tables = listed("TransitGatewayRouteTables", "TransitGatewayRouteTableId")
        return Snapshot(
            vpcs=tuple(map(answers.vpc, listed("Vpcs", "VpcId"))),
            subnets=answers.subnets(listed("Subnets", "SubnetId"), tables),
            tables=(
                *(answers.vpc_table(table, entries) for table in tables),
                *filter(None, map(self._gateway_table, gateway_tables)),
            ),
            attachments=answers.attachments(
                listed("TransitGatewayAttachments", "TransitGatewayAttachmentId"),
                listed("TransitGatewayVpcAttachments"),
                gateway_tables,
            ),
            peerings=answers.peerings(listed("VpcPeeringConnections", "VpcPeeringConnectionId")),
            nats=answers.nats(listed("NatGateways", "NatGatewayId")),
            groups=tuple(answers.group(g, entries) for g in listed("SecurityGroups", "GroupId")),
            interfaces=answers.interfaces(listed("NetworkInterfaces")),
            endpoints=tuple(
                self._endpoint(endpoint)
                for endpoint in listed("ClientVpnEndpoints", "ClientVpnEndpointId")
                if endpoint["Status"]["Code"] not in ("deleting", "deleted")
            ),
            names=self._names,
            denied=tuple(sorted(self._denied)),
        )

    def _gateway_table(self, table: Answer) -> RouteTable | None:
        """None unless every route was seen: the one left out could be the leak."""
        if table["State"] in ("deleting", "deleted"):
            return None
        id_ = table["TransitGatewayRouteTableId"]
        pages = self._pages(
            "SearchTransitGatewayRoutes",
            TransitGatewayRouteTableId=id_,
            Filters=[{"Name": "state", "Values": ["active", "blackhole"]}],
        )
        if not pages or pages[-1].get("AdditionalRoutesAvailable"):
            return None
        routes = [route for page in pages for route in page["Routes"]]
        return answers.gateway_table(id_, routes, self._entries)

    def _endpoint(self, endpoint: Answer) -> VpnEndpoint:
        own = {"ClientVpnEndpointId": endpoint["ClientVpnEndpointId"]}
        return answers.endpoint(
            endpoint,
            self._all("DescribeClientVpnTargetNetworks", "ClientVpnTargetNetworks", **own),
            self._all("DescribeClientVpnRoutes", "Routes", **own),
            self._all("DescribeClientVpnAuthorizationRules", "AuthorizationRules", **own),
        )

    def _entries(self, prefix_list: str) -> list[str]:
        if prefix_list not in self._prefix_lists:
            found = self._all("GetManagedPrefixListEntries", "Entries", PrefixListId=prefix_list)
            self._prefix_lists[prefix_list] = [e["Cidr"] for e in found if ":" not in e["Cidr"]]
        return self._prefix_lists[prefix_list]

    def _list(self, kind: str, named_by: str | None = None) -> list[Answer]:
        found = self._all(f"Describe{kind}", kind)
        if named_by:
            self._names |= {e[named_by]: n for e in found if (n := answers.tag(e, "Name"))}
        return found

    def _all(self, action: str, key: str, **request: Any) -> list[Answer]:
        return [item for page in self._pages(action, **request) for item in page.get(key, ())]

    def _pages(self, action: str, **request: Any) -> list[Answer]:
        # EC2 pages only when it is given a size, and a large answer in one piece times out.
        size = 100 if action in ("DescribeRouteTables", "GetManagedPrefixListEntries") else 1000
        paginator = self._ec2.get_paginator(xform_name(action))
        try:
            return list(paginator.paginate(**request, PaginationConfig={"PageSize": size}))
        except ClientError as error:
            if code_of(error) not in DENIALS:
                raise
            self._denied.add(f"ec2:{action}")
            return []
