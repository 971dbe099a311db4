"""With the default settings, nothing that one zone needs is in another zone alone."""

from collections import Counter

import pytest

from infra.plan.sizing import LARGE_CLUSTER_NODES
from kubespoke.operations.changes.explain import explain
from kubespoke.operations.changes.steps import Step
from tests.fleets import edited, plan_of
from tests.unit.mocks import deploy

ZONES = {"us-east-1a", "us-east-1b", "us-east-1c"}


def zones_of(stack, subnet_ids):
    return {stack.by_id(each)["availabilityZone"] for each in subnet_ids}


def test_each_subnet_goes_out_through_a_nat_gateway_in_its_own_zone(frontier):
    served = set()
    for link in frontier.of("ec2.RouteTableAssociation"):
        for route in frontier.of("ec2.Route", routeTableId=link["routeTableId"]):
            if nat := route.inputs.get("natGatewayId"):
                own = zones_of(frontier, [link["subnetId"]])
                assert zones_of(frontier, [frontier.by_id(nat)["subnetId"]]) == own, link.name
                served |= own
    assert served == ZONES


def test_each_part_of_the_way_in_is_in_every_zone(hub, alpha):
    landings = [each["subnetId"] for each in hub.of("ec2clientvpn.NetworkAssociation")]
    for stack, subnets in (
        (hub, landings),
        (hub, [each["targetVpcSubnetId"] for each in hub.of("ec2clientvpn.Route")]),
        (hub, hub.one("ec2transitgateway.VpcAttachment")["subnetIds"]),
        (alpha, alpha.one("ec2transitgateway.VpcAttachment")["subnetIds"]),
        (alpha, alpha.one("lb.LoadBalancer")["subnets"]),
        (alpha, alpha.one("autoscaling.Group", "alpha-api")["vpcZoneIdentifiers"]),
    ):
        assert zones_of(stack, subnets) == ZONES


@pytest.mark.parametrize("nodes", [10, LARGE_CLUSTER_NODES])
def test_no_zone_holds_half_of_an_etcd_cluster(tmp_path, nodes):
    edits = {"clusters.alpha.control_plane": None, "clusters.alpha.max_nodes": nodes}
    plan = plan_of("alpha", edited(tmp_path, edits))
    for members in (plan.etcd.members, plan.events_etcd.members):
        assert 2 * max(Counter(each.zone for each in members).values()) < len(members)


def test_each_zone_has_an_alarm_that_needs_no_host(alpha):
    alarms = alpha.of("cloudwatch.MetricAlarm", metricName="ZonalHealthStatus")
    assert {each["dimensions"]["AvailabilityZone"] for each in alarms} == ZONES
    assert len({each["name"] for each in alarms}) == len(ZONES)
    for alarm in alarms:
        assert alarm["alarmActions"] == [alpha.outputs["alerts_topic"]]


def test_leaving_a_single_nat_gateway_keeps_it_and_asks_before_moving_two_routes(
    tmp_path, hub, alpha
):
    single = deploy("alpha", edited(tmp_path, {"defaults.nat": "single"}), hub=hub)
    after = {each.urn: each.inputs for each in alpha.all}
    steps = [
        Step(op="update", urn=each.urn, old=each.inputs, new=after[each.urn])
        for each in single.all
        if each.type.startswith("aws:") and each.inputs != after[each.urn]
    ]
    assert {step.name for step in steps} == {f"alpha-us-east-1{z}-to-internet" for z in "bc"}
    assert [effect.danger for effect in explain("alpha", steps).effects] == ["cuts access"]
