import pytest

OFF = {"DefaultRouteTableAssociation": "disable", "DefaultRouteTablePropagation": "disable"}


@pytest.fixture
def gateway(ec2):
    return ec2.create_transit_gateway(Options=OFF)["TransitGateway"]["TransitGatewayId"]


@pytest.fixture
def tables(ec2, gateway):
    made = [ec2.create_transit_gateway_route_table(TransitGatewayId=gateway) for _ in range(2)]
    return [item["TransitGatewayRouteTable"]["TransitGatewayRouteTableId"] for item in made]


@pytest.fixture
def attach(ec2, vpc):
    def to(gateway, **options):
        return ec2.create_transit_gateway_vpc_attachment(
            TransitGatewayId=gateway, VpcId=vpc.id, SubnetIds=vpc.subnets, **options
        )["TransitGatewayVpcAttachment"]["TransitGatewayAttachmentId"]

    return to


def shown(ec2, attachment):
    found = ec2.describe_transit_gateway_attachments(TransitGatewayAttachmentIds=[attachment])
    return found["TransitGatewayAttachments"][0]


def propagating(ec2, table):
    found = ec2.get_transit_gateway_route_table_propagations(TransitGatewayRouteTableId=table)
    rows = found["TransitGatewayRouteTablePropagations"]
    return [row["TransitGatewayAttachmentId"] for row in rows]


def pair(attachment, table):
    return {"TransitGatewayAttachmentId": attachment, "TransitGatewayRouteTableId": table}


def test_with_the_defaults_off_there_is_no_table_to_join(ec2, gateway, attach):
    tags = [{"Key": "Name", "Value": "alpha"}]
    attachment = attach(
        gateway, TagSpecifications=[{"ResourceType": "transit-gateway-attachment", "Tags": tags}]
    )
    filters = [{"Name": "transit-gateway-id", "Values": [gateway]}]
    found = ec2.describe_transit_gateway_route_tables(Filters=filters)
    assert found["TransitGatewayRouteTables"] == []
    assert "Association" not in shown(ec2, attachment)
    assert shown(ec2, attachment)["Tags"] == tags


def test_with_the_defaults_on_an_attachment_joins_the_default_table(ec2, attach):
    gateway = ec2.create_transit_gateway()["TransitGateway"]
    attachment = attach(gateway["TransitGatewayId"])
    default = gateway["Options"]["AssociationDefaultRouteTableId"]
    assert shown(ec2, attachment)["Association"]["TransitGatewayRouteTableId"] == default
    assert propagating(ec2, default) == [attachment]


def test_an_attachment_has_one_association_and_any_propagations(
    ec2, gateway, tables, attach, refused
):
    attachment = attach(gateway)
    ec2.associate_transit_gateway_route_table(**pair(attachment, tables[1]))
    with refused("Resource.AlreadyAssociated"):
        ec2.associate_transit_gateway_route_table(**pair(attachment, tables[0]))
    assert shown(ec2, attachment)["Association"]["TransitGatewayRouteTableId"] == tables[1]
    for table in tables:
        ec2.enable_transit_gateway_route_table_propagation(**pair(attachment, table))
    for table in tables:
        assert propagating(ec2, table) == [attachment]
        ec2.disable_transit_gateway_route_table_propagation(**pair(attachment, table))
        assert propagating(ec2, table) == []


def test_a_deleted_attachment_says_so_and_makes_way_for_another(
    ec2, gateway, tables, attach, refused
):
    first = attach(gateway)
    ec2.enable_transit_gateway_route_table_propagation(**pair(first, tables[0]))
    with refused("DuplicateTransitGatewayAttachment"):
        attach(gateway)
    ec2.delete_transit_gateway_vpc_attachment(TransitGatewayAttachmentId=first)
    assert shown(ec2, first)["State"] == "deleted"
    assert propagating(ec2, tables[0]) == []
    assert shown(ec2, attach(gateway))["State"] == "available"


def test_a_destination_has_one_static_route(ec2, gateway, tables, attach, refused):
    attachment = attach(gateway)
    request = {"DestinationCidrBlock": "10.0.0.0/16", **pair(attachment, tables[0])}
    (target,) = ec2.create_transit_gateway_route(**request)["Route"]["TransitGatewayAttachments"]
    assert target["TransitGatewayAttachmentId"] == attachment
    with refused("RouteAlreadyExists"):
        ec2.create_transit_gateway_route(**request)


def test_a_vpc_routes_to_a_gateway_only_once_attached(ec2, vpc, gateway, attach, refused):
    route = {
        "RouteTableId": ec2.create_route_table(VpcId=vpc.id)["RouteTable"]["RouteTableId"],
        "DestinationCidrBlock": "10.64.0.0/10",
        "TransitGatewayId": gateway,
    }
    with refused("InvalidTransitGatewayID.NotFound"):
        ec2.create_route(**route)
    attach(gateway)
    assert ec2.create_route(**route)["Return"]
