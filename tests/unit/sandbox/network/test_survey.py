from ipaddress import IPv4Network as Net

import boto3
import pytest
from botocore.config import Config

from benchmarks.loadtest.account import emulated_account
from sandbox.network.survey import read_topology
from sandbox.network.topology import ICMP, LOCAL, TCP, Route, Rule, Service

ANYWHERE = "0.0.0.0/0"


@pytest.fixture(scope="module")
def aws():
    with emulated_account() as variables:
        keys = variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"]
        session = boto3.Session(*keys, region_name="us-east-1")
        yield lambda service: session.client(
            service, endpoint_url=variables["AWS_ENDPOINT_URL"], config=Config(proxies={})
        )


@pytest.fixture(scope="module")
def ec2(aws):
    return aws("ec2")


def new_vpc(ec2, octet=0):
    vpc = ec2.create_vpc(CidrBlock=f"10.{octet}.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        ec2.create_subnet(
            VpcId=vpc, CidrBlock=f"10.{octet}.{index}.0/24", AvailabilityZone=f"us-east-1{zone}"
        )["Subnet"]["SubnetId"]
        for index, zone in enumerate("ab")
    ]
    return vpc, *subnets


def test_a_subnet_has_its_own_table_or_else_the_main_one(ec2):
    vpc, own, plain = new_vpc(ec2)
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.associate_route_table(RouteTableId=table, SubnetId=own)
    nat = ec2.create_nat_gateway(SubnetId=plain, ConnectivityType="private")["NatGateway"]
    nat = nat["NatGatewayId"]
    ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, NatGatewayId=nat)
    net, local = read_topology(ec2), Route(Net("10.0.0.0/16"), LOCAL)
    assert net.subnets[own].routes == (local, Route(Net(ANYWHERE), nat))
    assert net.subnets[plain].routes == (local,)
    assert (net.nats[nat].public, net.nats[nat].interface.subnet) == (False, plain)
    ec2.delete_nat_gateway(NatGatewayId=nat)
    assert nat not in read_topology(ec2).nats


def test_only_a_subnet_whose_table_names_s3s_endpoint_has_it(ec2):
    vpc, own, plain = new_vpc(ec2)
    table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    ec2.associate_route_table(RouteTableId=table, SubnetId=own)
    made = ec2.create_vpc_endpoint(
        VpcId=vpc, ServiceName="com.amazonaws.us-east-1.s3", VpcEndpointType="Gateway"
    )
    endpoint = {"VpcEndpointId": made["VpcEndpoint"]["VpcEndpointId"]}
    ec2.modify_vpc_endpoint(**endpoint, AddRouteTableIds=[table])
    subnets = read_topology(ec2).subnets
    assert (subnets[own].s3_endpoint, subnets[plain].s3_endpoint) == (True, False)
    ec2.modify_vpc_endpoint(**endpoint, RemoveRouteTableIds=[table])
    assert not read_topology(ec2).subnets[own].s3_endpoint


def test_rules_are_read_by_range_group_and_prefix_list(ec2):
    vpc, *_ = new_vpc(ec2)
    group = ec2.create_security_group(VpcId=vpc, GroupName="g", Description="g")["GroupId"]
    offices = ec2.create_managed_prefix_list(
        PrefixListName="p", MaxEntries=1, AddressFamily="IPv4", Entries=[{"Cidr": "10.9.0.0/16"}]
    )["PrefixList"]["PrefixListId"]
    permissions = [
        {"IpProtocol": protocol, "FromPort": first, "ToPort": last} | peer
        for protocol, first, last, peer in (
            ("tcp", 80, 90, {"UserIdGroupPairs": [{"GroupId": group}]}),
            ("icmp", 8, -1, {"IpRanges": [{"CidrIp": "10.1.0.0/16"}]}),
            ("icmp", 3, 4, {"PrefixListIds": [{"PrefixListId": offices}]}),
            ("udp", 53, 53, {"Ipv6Ranges": [{"CidrIpv6": "::/0"}]}),
        )
    ]
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=permissions)
    read = read_topology(ec2).groups[group]
    assert read.outbound == (Rule(Service(), Net(ANYWHERE)),)
    assert set(read.inbound) == {
        Rule(Service(TCP, 80, 90), group),
        Rule(Service(ICMP, 0x0800, 0x08FF), Net("10.1.0.0/16")),
        Rule(Service(ICMP, 0x0304, 0x0304), Net("10.9.0.0/16")),
    }


def test_an_attachment_has_the_routes_of_its_table_with_the_static_ones_first(ec2):
    vpc, subnet, _ = new_vpc(ec2)
    gateway = ec2.create_transit_gateway()["TransitGateway"]
    attachment = ec2.create_transit_gateway_vpc_attachment(
        TransitGatewayId=gateway["TransitGatewayId"], VpcId=vpc, SubnetIds=[subnet]
    )["TransitGatewayVpcAttachment"]["TransitGatewayAttachmentId"]
    table = {"TransitGatewayRouteTableId": gateway["Options"]["AssociationDefaultRouteTableId"]}
    ec2.create_transit_gateway_route(**table, DestinationCidrBlock=ANYWHERE, Blackhole=True)
    assert read_topology(ec2).attachments[attachment].routes == (
        Route(Net(ANYWHERE), None),
        Route(Net("10.0.0.0/16"), attachment),
    )
    ec2.disassociate_transit_gateway_route_table(**table, TransitGatewayAttachmentId=attachment)
    assert read_topology(ec2).attachments[attachment].routes == ()


def test_a_peering_counts_once_it_is_accepted(ec2):
    (one, *_), (other, *_) = new_vpc(ec2), new_vpc(ec2, 1)
    peering = ec2.create_vpc_peering_connection(VpcId=one, PeerVpcId=other)
    peering = peering["VpcPeeringConnection"]["VpcPeeringConnectionId"]
    assert peering not in read_topology(ec2).peerings
    ec2.accept_vpc_peering_connection(VpcPeeringConnectionId=peering)
    assert read_topology(ec2).peerings[peering] == {one, other}


def test_a_vpn_client_may_land_in_each_subnet_oldest_first_and_has_only_its_routes(aws, ec2):
    _, first, second = new_vpc(ec2)
    certificate = aws("acm").request_certificate(DomainName="vpn.example")["CertificateArn"]
    mutual = {"MutualAuthentication": {"ClientRootCertificateChainArn": certificate}}
    id_ = ec2.create_client_vpn_endpoint(
        ClientCidrBlock="10.2.0.0/22",
        ServerCertificateArn=certificate,
        AuthenticationOptions=[{"Type": "certificate-authentication"} | mutual],
        ConnectionLogOptions={"Enabled": False},
    )["ClientVpnEndpointId"]
    assert not read_topology(ec2).vpns
    endpoint = {"ClientVpnEndpointId": id_}
    for subnet, cidr in ((first, "10.64.0.0/16"), (second, "10.65.0.0/16")):
        ec2.associate_client_vpn_target_network(**endpoint, SubnetId=subnet)
        ec2.create_client_vpn_route(**endpoint, DestinationCidrBlock=cidr, TargetVpcSubnetId=subnet)
    ec2.authorize_client_vpn_ingress(
        **endpoint, TargetNetworkCidr=ANYWHERE, AuthorizeAllGroups=True
    )
    vpn, other = read_topology(ec2).vpns.values()
    assert (other.interface.subnet, Net("10.65.0.0/16") in other.routed) == (second, True)
    assert (vpn.interface.subnet, vpn.authorized) == (first, (Net(ANYWHERE),))
    assert set(vpn.routed) == {Net("10.0.0.0/16"), Net("10.64.0.0/16")}
