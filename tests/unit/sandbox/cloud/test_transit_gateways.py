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


def search(ec2, table, name="type", values=("static", "propagated"), **more):
    return ec2.search_transit_gateway_routes(
        TransitGatewayRouteTableId=table, Filters=[{"Name": name, "Values": values}], **more
    )


def routes(*args):
    return [
        (
            route["DestinationCidrBlock"],
            route["Type"],
            route["State"],
            *(each["ResourceId"] for each in route.get("TransitGatewayAttachments", ())),
        )
        for route in search(*args)["Routes"]
    ]


def test_every_block_propagates_until_a_static_route_hides_it(ec2, vpc, gateway, tables, attach):
    ec2.enable_transit_gateway_route_table_propagation(**pair(attach(gateway), tables[0]))
    ec2.associate_vpc_cidr_block(VpcId=vpc.id, CidrBlock="10.1.0.0/16")
    learnt = [(f"10.{n}.0.0/16", "propagated", "active", vpc.id) for n in (0, 1)]
    assert routes(ec2, tables[0]) == learnt
    route = {"TransitGatewayRouteTableId": tables[0], "DestinationCidrBlock": "10.0.0.0/16"}
    ec2.create_transit_gateway_route(**route, Blackhole=True)
    assert routes(ec2, tables[0]) == [("10.0.0.0/16", "static", "blackhole"), learnt[1]]
    ec2.delete_transit_gateway_route(**route)
    assert routes(ec2, tables[0]) == learnt


def test_a_static_route_can_be_replaced_and_dies_with_its_attachment(
    ec2, vpc, gateway, tables, attach, refused
):
    attachment = attach(gateway)
    route = {"TransitGatewayRouteTableId": tables[0], "DestinationCidrBlock": "10.64.0.0/10"}
    with refused("InvalidRoute.NotFound"):
        ec2.replace_transit_gateway_route(**route, Blackhole=True)
    ec2.create_transit_gateway_route(**route, Blackhole=True)
    ec2.replace_transit_gateway_route(**route, TransitGatewayAttachmentId=attachment)
    assert routes(ec2, tables[0]) == [("10.64.0.0/10", "static", "active", vpc.id)]
    ec2.delete_transit_gateway_vpc_attachment(TransitGatewayAttachmentId=attachment)
    assert routes(ec2, tables[0]) == [("10.64.0.0/10", "static", "blackhole")]


def test_routes_are_searched_by_prefix_and_come_in_pages(ec2, tables, refused):
    for length in range(8, 20, 2):
        ec2.create_transit_gateway_route(
            TransitGatewayRouteTableId=tables[0],
            DestinationCidrBlock=f"10.0.0.0/{length}",
            Blackhole=True,
        )

    def lengths(kind, value):
        found = routes(ec2, tables[0], f"route-search.{kind}-match", [value])
        return [int(route[0].partition("/")[2]) for route in found]

    assert lengths("exact", "10.0.0.0/12") == [12]
    assert lengths("subnet-of", "10.0.0.0/15") == [16, 18]
    assert lengths("supernet-of", "10.0.0.0/11") == [8, 10]
    assert lengths("longest-prefix", "10.1.0.1/32") == [14]
    assert routes(ec2, tables[0], "state", ["active"]) == []
    with refused("InvalidParameterValue"):
        search(ec2, tables[0], "colour")
    first = search(ec2, tables[0], MaxResults=5)
    second = search(ec2, tables[0], MaxResults=5, NextToken=first["NextToken"])
    pages = [(len(page["Routes"]), page["AdditionalRoutesAvailable"]) for page in (first, second)]
    assert pages == [(5, True), (1, False)]


def test_an_attachment_moves_to_another_table(ec2, gateway, tables, attach, refused):
    attachment = attach(gateway)
    ec2.associate_transit_gateway_route_table(**pair(attachment, tables[0]))
    with refused("InvalidAssociation.NotFound"):
        ec2.disassociate_transit_gateway_route_table(**pair(attachment, tables[1]))
    ec2.disassociate_transit_gateway_route_table(**pair(attachment, tables[0]))
    assert "Association" not in shown(ec2, attachment)
    ec2.associate_transit_gateway_route_table(**pair(attachment, tables[1]))
    for table, expected in zip(tables, ([], [attachment]), strict=True):
        filters = [{"Name": "association.transit-gateway-route-table-id", "Values": [table]}]
        for rows in (
            ec2.get_transit_gateway_route_table_associations(TransitGatewayRouteTableId=table)[
                "Associations"
            ],
            ec2.describe_transit_gateway_attachments(Filters=filters)["TransitGatewayAttachments"],
        ):
            assert [row["TransitGatewayAttachmentId"] for row in rows] == expected


def test_an_attachment_lists_each_of_its_propagations_once(ec2, gateway, tables, attach, refused):
    attachment = attach(gateway)
    ec2.enable_transit_gateway_route_table_propagation(**pair(attachment, tables[1]))
    with refused("TransitGatewayRouteTablePropagation.Duplicate"):
        ec2.enable_transit_gateway_route_table_propagation(**pair(attachment, tables[1]))
    found = ec2.get_transit_gateway_attachment_propagations(TransitGatewayAttachmentId=attachment)
    expected = {"TransitGatewayRouteTableId": tables[1], "State": "enabled"}
    assert found["TransitGatewayAttachmentPropagations"] == [expected]


def test_an_attachment_has_an_interface_in_each_subnet(ec2, vpc, gateway, attach, interfaces):
    def placed():
        return [(row["SubnetId"], row["InterfaceType"], row["Groups"]) for row in interfaces()]

    attachment = {"TransitGatewayAttachmentId": attach(gateway)}
    assert placed() == [(subnet, "transit_gateway", []) for subnet in vpc.subnets]
    ec2.modify_transit_gateway_vpc_attachment(**attachment, RemoveSubnetIds=vpc.subnets[:1])
    assert placed() == [(vpc.subnets[1], "transit_gateway", [])]
    ec2.delete_transit_gateway_vpc_attachment(**attachment)
    assert placed() == []


def test_tag_filters_pick_tables_and_attachments(ec2, gateway, tables, attach, name):
    attachment = attach(gateway)
    ec2.create_tags(Resources=[tables[1], attachment], Tags=[{"Key": "Name", "Value": name}])
    for value, count in ((f"{name[:-1]}*", 1), ("another", 0)):
        asked = {"Filters": [{"Name": "tag:Name", "Values": [value]}]}
        found = ec2.describe_transit_gateway_route_tables(**asked)["TransitGatewayRouteTables"]
        assert [table["TransitGatewayRouteTableId"] for table in found] == tables[1:] * count
        found = ec2.describe_transit_gateway_vpc_attachments(**asked)
        assert len(found["TransitGatewayVpcAttachments"]) == count
