import pytest


@pytest.fixture
def peer(ec2, vpc):
    def with_new_vpc(cidr, requester=vpc.id):
        other = ec2.create_vpc(CidrBlock=cidr)["Vpc"]["VpcId"]
        made = ec2.create_vpc_peering_connection(VpcId=requester, PeerVpcId=other)
        return {"VpcPeeringConnectionId": made["VpcPeeringConnection"]["VpcPeeringConnectionId"]}

    return with_new_vpc


@pytest.fixture
def route(ec2, vpc):
    table = ec2.create_route_table(VpcId=vpc.id)["RouteTable"]["RouteTableId"]
    return {"RouteTableId": table, "DestinationCidrBlock": "10.1.0.0/16"}


def shown(ec2, route):
    (table,) = ec2.describe_route_tables(RouteTableIds=[route["RouteTableId"]])["RouteTables"]
    (found,) = (row for row in table["Routes"] if row.get("GatewayId") != "local")
    return found


def test_a_route_to_a_peering_works_only_while_that_is_active(ec2, peer, route):
    peering = peer("10.1.0.0/16")
    ec2.create_route(**route, **peering)
    assert shown(ec2, route)["State"] == "blackhole"
    ec2.accept_vpc_peering_connection(**peering)
    assert shown(ec2, route)["State"] == "active"
    ec2.delete_vpc_peering_connection(**peering)
    assert shown(ec2, route).items() >= (peering | {"State": "blackhole"}).items()


def test_a_peering_of_overlapping_vpcs_fails(ec2, vpc, peer):
    overlapping, _ = peer("10.0.0.0/17"), peer("10.1.0.0/16")
    filters = [
        {"Name": "requester-vpc-info.vpc-id", "Values": [vpc.id]},
        {"Name": "status-code", "Values": ["failed"]},
    ]
    (found,) = ec2.describe_vpc_peering_connections(Filters=filters)["VpcPeeringConnections"]
    assert found.items() >= overlapping.items()


def test_a_route_is_replaced_only_by_one_that_could_be_made(ec2, vpc, peer, route, refused):
    gateway = {
        "TransitGatewayId": ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
    }
    ec2.create_route(**route, **peer("10.1.0.0/16"))
    stranger = ec2.create_vpc(CidrBlock="10.2.0.0/16")["Vpc"]["VpcId"]
    with refused("InvalidParameterValue"):
        ec2.replace_route(**route, **peer("10.1.0.0/16", stranger))
    with refused("InvalidTransitGatewayID.NotFound"):
        ec2.replace_route(**route, **gateway)
    ec2.create_transit_gateway_vpc_attachment(**gateway, VpcId=vpc.id, SubnetIds=vpc.subnets)
    ec2.replace_route(**route, **gateway)
    assert shown(ec2, route).items() >= (gateway | {"State": "active"}).items()
    assert "VpcPeeringConnectionId" not in shown(ec2, route)
