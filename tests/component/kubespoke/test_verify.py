"""The reader and the command, on a small fleet that is built and then spoilt with boto3."""

import json
import uuid
from types import SimpleNamespace

import pytest
from botocore.awsrequest import AWSResponse
from typer.testing import CliRunner

from infra.aws.account import LiveAccount
from infra.errors import BadInputError
from infra.plan.company import CompanyRules
from infra.plan.names import ClusterNames, HubNames
from kubespoke.cli import app
from tests.fleets import edited

HUB, SPOKES, ALPHA, BETA = "10.0.0.0/20", "10.64.0.0/10", "10.64.0.0/16", "10.65.0.0/16"
NAME = f"v{uuid.uuid4().hex[:8]}"


def tagged(kind, **tags):
    listed = [{"Key": f"kubespoke:{key}", "Value": value} for key, value in tags.items()]
    return {"TagSpecifications": [{"ResourceType": kind, "Tags": listed}]}


def tcp(first, last, **peers):
    return {"IpPermissions": [{"IpProtocol": "tcp", "FromPort": first, "ToPort": last, **peers}]}


class Fleet:
    def __init__(self, account):
        self.session, self.ec2 = account.session, account.session.client("ec2")
        off = {f"DefaultRouteTable{switch}": "disable" for switch in ("Association", "Propagation")}
        gateway = self.ec2.create_transit_gateway(Options=off)["TransitGateway"]
        self.gateway = {"TransitGatewayId": gateway["TransitGatewayId"]}
        self.from_hub, self.from_spokes = self.gateway_table(), self.gateway_table()
        self.ec2.create_transit_gateway_route(
            **self.from_spokes, DestinationCidrBlock=SPOKES, Blackhole=True
        )
        self.hub = self.vpc(HUB, self.from_hub, self.from_spokes)
        self.alpha, self.beta = self.spoke("alpha", ALPHA), self.spoke("beta", BETA)
        self.endpoint = self.vpn(account.prepare_vpn(HubNames(NAME, "us-east-1"), CompanyRules()))

    def gateway_table(self):
        made = self.ec2.create_transit_gateway_route_table(**self.gateway)
        key = "TransitGatewayRouteTableId"
        return {key: made["TransitGatewayRouteTable"][key]}

    def vpc(self, cidr, associated, propagated, **tags):
        """Its attachment's subnet is left to the main table."""
        ec2 = self.ec2
        id_ = ec2.create_vpc(CidrBlock=cidr, **tagged("vpc", fleet=NAME, **tags))["Vpc"]["VpcId"]
        [main] = ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [id_]}])[
            "RouteTables"
        ]
        subnet, arrivals = (
            ec2.create_subnet(
                VpcId=id_, CidrBlock=f"{cidr[:-7]}.{index}.0/24", AvailabilityZone="us-east-1a"
            )["Subnet"]["SubnetId"]
            for index in (0, 1)
        )
        made = ec2.create_transit_gateway_vpc_attachment(
            **self.gateway, VpcId=id_, SubnetIds=[arrivals]
        )
        key = "TransitGatewayAttachmentId"
        link = {key: made["TransitGatewayVpcAttachment"][key]}
        ec2.associate_transit_gateway_route_table(**link, **associated)
        ec2.enable_transit_gateway_route_table_propagation(**link, **propagated)
        table = ec2.create_route_table(VpcId=id_)["RouteTable"]["RouteTableId"]
        ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
        ec2.create_route(RouteTableId=table, DestinationCidrBlock="10.0.0.0/8", **self.gateway)
        group = ec2.create_security_group(VpcId=id_, GroupName="all", Description="all")["GroupId"]
        return SimpleNamespace(
            id=id_, subnet=subnet, link=link, table=table, main=main["RouteTableId"], group=group
        )

    def spoke(self, name, cidr):
        vpc = self.vpc(cidr, self.from_spokes, self.from_hub, cluster=name)
        for port in (443, 8443):
            rule = tcp(port, port, IpRanges=[{"CidrIp": HUB}])
            self.ec2.authorize_security_group_ingress(GroupId=vpc.group, **rule)
        self.session.client("elbv2").create_load_balancer(
            Name=ClusterNames(NAME, name, "us-east-1").load_balancer,
            Type="network",
            Scheme="internal",
            Subnets=[vpc.subnet],
            SecurityGroups=[vpc.group],
        )
        self.ec2.create_network_interface(
            SubnetId=vpc.subnet, Groups=[vpc.group], **tagged("network-interface", role="etcd")
        )
        return vpc

    def vpn(self, certificate):
        mutual = {"ClientRootCertificateChainArn": certificate}
        made = self.ec2.create_client_vpn_endpoint(
            ClientCidrBlock="10.2.0.0/22",
            ServerCertificateArn=certificate,
            AuthenticationOptions=[
                {"Type": "certificate-authentication", "MutualAuthentication": mutual}
            ],
            ConnectionLogOptions={"Enabled": False},
            VpcId=self.hub.id,
            SecurityGroupIds=[self.hub.group],
        )
        own = {"ClientVpnEndpointId": made["ClientVpnEndpointId"]}
        self.ec2.associate_client_vpn_target_network(**own, SubnetId=self.hub.subnet)
        self.ec2.create_client_vpn_route(
            **own, DestinationCidrBlock=SPOKES, TargetVpcSubnetId=self.hub.subnet
        )
        self.ec2.authorize_client_vpn_ingress(
            **own, TargetNetworkCidr=SPOKES, AuthorizeAllGroups=True
        )
        return own


@pytest.fixture(scope="module")
def fleet(account):
    return Fleet(account)


@pytest.fixture
def verify(fleet, tmp_path):
    path = edited(tmp_path, {"name": NAME})

    def run(*arguments):
        command = ["verify", "--json", "--no-smoke", "-f", str(path), *arguments]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        report = json.loads(result.stdout)
        assert result.exit_code == (0 if report["ok"] else 1)
        return report

    return run


@pytest.fixture
def answer(monkeypatch):
    """Has EC2 answer one action with what a function makes of the request."""

    def install(action, reply):
        connect = LiveAccount.connect

        def respond(params, **_):
            body = reply(params["body"])
            return AWSResponse("", 403 if "Error" in body else 200, {}, None), body

        def connect_and_intercept(region):
            account = connect(region)
            account.session.events.register(f"before-call.ec2.{action}", respond)
            return account

        monkeypatch.setattr(LiveAccount, "connect", connect_and_intercept)

    return install


def only_finding(report):
    [finding] = report["findings"]
    return finding["kind"], set(finding["resources"])


def test_a_cluster_with_no_api_fails_a_smoke_test_that_is_insisted_on(verify):
    report = verify("--smoke")
    assert (report["ok"], report["findings"]) == (False, [])
    assert "does not exist" in report["smoke"]["alpha"]["checks"][0]["detail"]


def test_a_sound_fleet_passes(fleet, verify):
    standing = {"in_fleet_file": True, "api": "reachable", "etcd": "closed", "into_hub": "closed"}
    assert verify() == {
        "ok": True,
        "fleet": NAME,
        "matrix": {"alpha": {"beta": "isolated"}, "beta": {"alpha": "isolated"}},
        "clusters": {
            "alpha": {"vpc": fleet.alpha.id, **standing},
            "beta": {"vpc": fleet.beta.id, **standing},
        },
        "findings": [],
    }
    with pytest.raises(BadInputError, match="no cluster gamma"):
        verify("gamma")


def test_a_propagation_is_found(fleet, verify):
    leak = fleet.beta.link | fleet.from_spokes
    fleet.ec2.enable_transit_gateway_route_table_propagation(**leak)
    report = verify()
    fleet.ec2.disable_transit_gateway_route_table_propagation(**leak)
    assert only_finding(report) == ("propagation", set(leak.values()))
    assert report["matrix"] == {"alpha": {"beta": "exposed"}, "beta": {"alpha": "isolated"}}


def test_a_turn_around_by_the_main_table_is_open_to_a_prefix_list(fleet, verify):
    ec2, entries = fleet.ec2, [{"Cidr": ALPHA}]
    listed = ec2.create_managed_prefix_list(
        PrefixListName=NAME, Entries=entries, MaxEntries=1, AddressFamily="IPv4"
    )["PrefixList"]["PrefixListId"]
    rule = {"GroupId": fleet.beta.group, **tcp(22, 23, PrefixListIds=[{"PrefixListId": listed}])}
    there = {"DestinationCidrBlock": "10.64.0.0/15", **fleet.from_spokes}
    back = {"DestinationCidrBlock": SPOKES, "RouteTableId": fleet.hub.main}
    ec2.authorize_security_group_ingress(**rule)
    ec2.create_transit_gateway_route(**there, **fleet.hub.link)
    ec2.create_route(**back, **fleet.gateway)
    report = verify()
    ec2.revoke_security_group_ingress(**rule)
    ec2.delete_transit_gateway_route(**there)
    ec2.delete_route(**back)
    assert fleet.hub.main in only_finding(report)[1]
    assert [
        (c["from"], c["verdict"], c["ports"], c["stopped_by"])
        for c in report["findings"][0]["cases"]
    ] == [
        ("alpha", "open", ["tcp/22-23"], []),
        ("beta", "exposed", [], ["security groups"]),
    ]


def test_a_peering_counts_from_when_it_is_accepted(fleet, verify):
    made = fleet.ec2.create_vpc_peering_connection(VpcId=fleet.alpha.id, PeerVpcId=fleet.beta.id)
    id_ = made["VpcPeeringConnection"]["VpcPeeringConnectionId"]
    assert verify()["ok"]
    fleet.ec2.accept_vpc_peering_connection(VpcPeeringConnectionId=id_)
    report = verify()
    fleet.ec2.delete_vpc_peering_connection(VpcPeeringConnectionId=id_)
    assert only_finding(report) == ("peering", {id_})


def test_a_missing_vpn_rule_is_found(fleet, verify):
    rule = {"TargetNetworkCidr": SPOKES, **fleet.endpoint}
    fleet.ec2.revoke_client_vpn_ingress(**rule, RevokeAllGroups=True)
    report = verify("beta")
    fleet.ec2.authorize_client_vpn_ingress(**rule, AuthorizeAllGroups=True)
    assert only_finding(report) == ("missing vpn rule", set(fleet.endpoint.values()))


def test_a_leak_on_the_second_page_of_routes_is_found(fleet, verify, answer):
    leak = {
        "DestinationCidrBlock": BETA,
        "Type": "static",
        "TransitGatewayAttachments": [fleet.beta.link],
    }
    first = {"Routes": [], "AdditionalRoutesAvailable": True, "NextToken": "more"}
    answer(
        "SearchTransitGatewayRoutes",
        lambda asked: {"Routes": [leak]} if "NextToken" in asked else first,
    )
    assert verify()["matrix"]["alpha"]["beta"] == "exposed"


@pytest.mark.parametrize(
    ("action", "body", "kind"),
    [
        (
            "SearchTransitGatewayRoutes",
            {"Routes": [], "AdditionalRoutesAvailable": True},
            "unread table",
        ),
        ("DescribeVpcPeeringConnections", {"Error": {"Code": "UnauthorizedOperation"}}, "denied"),
        ("DescribeVpcs", {"Error": {"Code": "UnauthorizedOperation"}}, "denied"),
    ],
)
def test_what_was_cut_short_or_denied_is_unproven(verify, answer, action, body, kind):
    answer(action, lambda _: body)
    report = verify()
    assert report["matrix"] == {"alpha": {"beta": "unproven"}, "beta": {"alpha": "unproven"}}
    assert {finding["kind"] for finding in report["findings"]} == {kind}
