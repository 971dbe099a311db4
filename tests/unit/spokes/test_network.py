import pytest

from tests.fleets import edited
from tests.unit.mocks import deploy


def routes_of(stack, subnet):
    table = stack.one("ec2.RouteTableAssociation", subnet)["routeTableId"]
    return {r["destinationCidrBlock"]: r for r in stack.of("ec2.Route", routeTableId=table)}


def aws_resources(stack):
    return {r.urn: r.inputs for r in stack.all if r.type.startswith("aws:")}


def test_a_spoke_routes_by_the_spokes_table_and_announces_itself_only_to_the_hub(hub, alpha):
    association = alpha.one("ec2transitgateway.RouteTableAssociation")
    propagation = alpha.one("ec2transitgateway.RouteTablePropagation")
    attachment = alpha.one("ec2transitgateway.VpcAttachment")
    assert association["transitGatewayRouteTableId"] == hub.outputs["spokes_route_table_id"]
    assert propagation["transitGatewayRouteTableId"] == hub.outputs["hub_route_table_id"]
    assert attachment["transitGatewayDefaultRouteTableAssociation"] is False
    assert attachment["transitGatewayDefaultRouteTablePropagation"] is False
    assert len(attachment["subnetIds"]) == 3


@pytest.mark.parametrize("subnet", ["alpha-control-us-east-1b", "alpha-etcd-us-east-1c"])
def test_private_subnets_reach_the_hub_the_spokes_own_nat_and_s3(hub, alpha, subnet):
    routes = routes_of(alpha, subnet)
    assert routes.keys() == {"10.0.0.0/20", "10.64.0.0/10", "0.0.0.0/0"}
    assert routes["10.0.0.0/20"]["transitGatewayId"] == hub.outputs["transit_gateway_id"]
    assert routes["10.64.0.0/10"]["transitGatewayId"] == hub.outputs["transit_gateway_id"]
    nat = alpha.one("ec2.NatGateway", f"alpha-{subnet[-10:]}")
    assert routes["0.0.0.0/0"]["natGatewayId"] == nat.id
    table = routes["0.0.0.0/0"]["routeTableId"]
    endpoint = alpha.one("ec2.VpcEndpointRouteTableAssociation", routeTableId=table)
    assert alpha.by_id(endpoint["vpcEndpointId"])["serviceName"] == "com.amazonaws.us-east-1.s3"


def test_replies_to_an_office_go_to_the_gateway(tmp_path, hub):
    stack = deploy("alpha", edited(tmp_path, {"hub.office_cidrs": ["192.168.0.0/20"]}), hub=hub)
    for zone in ("us-east-1a", "us-east-1b", "us-east-1c"):
        route = routes_of(stack, f"alpha-control-{zone}")["192.168.0.0/20"]
        assert route["transitGatewayId"] == hub.outputs["transit_gateway_id"]


def test_a_spoke_that_fills_the_spokes_range_has_no_route_to_other_spokes(tmp_path):
    edits = {"spokes_cidr": "10.64.0.0/16", "clusters.beta": None}
    routes = routes_of(deploy("alpha", edited(tmp_path, edits)), "alpha-control-us-east-1a")
    assert routes.keys() == {"10.0.0.0/20", "0.0.0.0/0"}


def test_a_range_larger_than_a_vpc_block_is_split(frontier):
    blocks = [block["cidrBlock"] for block in frontier.of("ec2.VpcIpv4CidrBlockAssociation")]
    assert frontier.one("ec2.Vpc")["cidrBlock"] == "10.72.0.0/16"
    assert blocks == ["10.73.0.0/16", "10.74.0.0/16", "10.75.0.0/16"]


def test_routes_and_rules_are_never_inline(hub, alpha):
    for resource in (*hub.all, *alpha.all):
        assert not {"routes", "ingress", "egress"} & resource.inputs.keys()


def test_reordering_the_zones_changes_nothing(tmp_path, hub, alpha):
    zones = ["us-east-1c", "us-east-1a", "us-east-1b"]
    after = deploy("alpha", edited(tmp_path, {"zones": zones}), hub=hub)
    assert aws_resources(after) == aws_resources(alpha)


def test_adding_a_zone_changes_only_what_spans_all_zones(tmp_path, hub, alpha):
    zones = ["us-east-1d", "us-east-1a", "us-east-1b", "us-east-1c"]
    after = aws_resources(deploy("alpha", edited(tmp_path, {"zones": zones}), hub=hub))
    changed = {r.kind for r in alpha.all if r.type.startswith("aws:") and after[r.urn] != r.inputs}
    assert changed == {"ec2transitgateway.VpcAttachment", "lb.LoadBalancer", "autoscaling.Group"}
    assert all(
        urn.endswith(
            ("1d", "1d-to-hub", "1d-to-spokes", "1d-to-internet", "1d-to-s3", "1d-ZoneDown")
        )
        for urn in after.keys() - aws_resources(alpha).keys()
    )
