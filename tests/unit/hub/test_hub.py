def test_the_gateway_joins_nothing_by_default(hub):
    gateway = hub.one("ec2transitgateway.TransitGateway")
    attachment = hub.one("ec2transitgateway.VpcAttachment")
    assert gateway["defaultRouteTableAssociation"] == "disable"
    assert gateway["defaultRouteTablePropagation"] == "disable"
    assert attachment["transitGatewayDefaultRouteTableAssociation"] is False
    assert attachment["transitGatewayDefaultRouteTablePropagation"] is False


def test_the_spokes_table_knows_only_the_hub_and_blackholes_all_spokes(hub):
    table = {"transitGatewayRouteTableId": hub.outputs["spokes_route_table_id"]}
    propagation = hub.one("ec2transitgateway.RouteTablePropagation", **table)
    route = hub.one("ec2transitgateway.Route", **table)
    assert hub.by_id(propagation["transitGatewayAttachmentId"])["vpcId"] == hub.outputs["vpc_id"]
    assert (route["destinationCidrBlock"], route["blackhole"]) == ("10.64.0.0/10", True)


def test_the_hub_routes_by_a_table_of_its_own(hub):
    association = hub.one("ec2transitgateway.RouteTableAssociation")
    assert association["transitGatewayRouteTableId"] == hub.outputs["hub_route_table_id"]
    assert hub.outputs["hub_route_table_id"] != hub.outputs["spokes_route_table_id"]


def test_packets_from_a_spoke_cannot_turn_around_in_the_hub(hub):
    subnets = hub.one("ec2transitgateway.VpcAttachment")["subnetIds"]
    assert len(subnets) == 3
    for subnet in subnets:
        table = hub.one("ec2.RouteTableAssociation", subnetId=subnet)["routeTableId"]
        assert hub.of("ec2.Route", routeTableId=table) == []


def test_one_summary_route_leads_to_every_spoke(hub):
    route = hub.one("ec2.Route")
    assert route["destinationCidrBlock"] == "10.64.0.0/10"
    assert route["transitGatewayId"] == hub.outputs["transit_gateway_id"]


def test_a_plain_destroy_is_refused_before_the_way_in_and_its_logs_go(hub):
    protected = {each.kind for each in hub.all if each.protect}
    assert protected == {"ec2transitgateway.TransitGateway", "cloudwatch.LogGroup"}
