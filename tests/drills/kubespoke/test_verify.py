"""Leaks made by hand. `verify` reads the account, the sandbox carries packets, and they agree."""

import json
from contextlib import ExitStack

import pytest

from tests.waiting import eventually

RANGES = {"alpha": "10.64.0.0/16", "beta": "10.65.0.0/16"}
SPOKES = "10.64.0.0/10"


class Hands(ExitStack):
    """Changes the account with boto3, and undoes each change on the way out."""

    def __init__(self, demo):
        super().__init__()
        self.demo = demo
        self.spokes_table = self.id_of("transit_gateway_route_tables", "hub-from-spokes")
        self.hub_table = self.id_of("transit_gateway_route_tables", "hub-from-hub")

    def id_of(self, kind, name):
        [found] = self.demo.tagged(kind, Name=f"demo-{name}")
        keys = {
            "security_groups": "GroupId",
            "transit_gateway_vpc_attachments": "TransitGatewayAttachmentId",
        }
        return found[keys.get(kind, kind.title().replace("_", "").removesuffix("s") + "Id")]

    def attachment(self, name):
        return self.id_of("transit_gateway_vpc_attachments", f"{name}-attachment")

    def change(self, do, undo, *, also=None, **arguments):
        self.demo.aws("ec2", do, **arguments, **also or {})
        self.callback(self.demo.aws, "ec2", undo, **arguments)

    def allow(self, group, direction, cidr):
        rule = {
            "IpProtocol": "tcp",
            "FromPort": 443,
            "ToPort": 6443,
            "IpRanges": [{"CidrIp": cidr}],
        }
        self.change(
            f"authorize_security_group_{direction}",
            f"revoke_security_group_{direction}",
            GroupId=self.id_of("security_groups", group),
            IpPermissions=[rule],
        )

    def route(self, table, cidr, **target):
        self.change(
            "create_route",
            "delete_route",
            also=target,
            RouteTableId=table,
            DestinationCidrBlock=cidr,
        )

    def gateway_route(self, cidr, attachment):
        self.change(
            "create_transit_gateway_route",
            "delete_transit_gateway_route",
            also={"TransitGatewayAttachmentId": attachment},
            TransitGatewayRouteTableId=self.spokes_table,
            DestinationCidrBlock=cidr,
        )


# Each leak opens both directions, since replies need a way back. It gives what verify must name.


def propagation(hands):
    for spoke in RANGES:
        hands.change(
            "enable_transit_gateway_route_table_propagation",
            "disable_transit_gateway_route_table_propagation",
            TransitGatewayRouteTableId=hands.spokes_table,
            TransitGatewayAttachmentId=hands.attachment(spoke),
        )
    return "propagat", hands.spokes_table, hands.attachment("beta")


def static_route(hands):
    for spoke, cidr in RANGES.items():
        hands.gateway_route(cidr, hands.attachment(spoke))
    return "static", hands.spokes_table, RANGES["beta"]


def changed_association(hands):
    calls = ["disassociate_transit_gateway_route_table", "associate_transit_gateway_route_table"]
    for spoke in RANGES:
        attachment = {"TransitGatewayAttachmentId": hands.attachment(spoke)}
        hands.change(*calls, TransitGatewayRouteTableId=hands.spokes_table, **attachment)
        hands.change(*calls[::-1], TransitGatewayRouteTableId=hands.hub_table, **attachment)
    return "associat", hands.hub_table, hands.attachment("alpha")


def turn_around_in_the_hub(hands):
    hands.gateway_route("10.64.0.0/15", hands.attachment("hub"))
    arrivals = hands.id_of("route_tables", "hub-transit")
    hands.route(arrivals, SPOKES, TransitGatewayId=hands.id_of("transit_gateways", "hub-gateway"))
    return "turn", arrivals


def peering(hands):
    alpha, beta = (hands.id_of("vpcs", f"{spoke}-vpc") for spoke in RANGES)
    made = hands.demo.aws("ec2", "create_vpc_peering_connection", VpcId=alpha, PeerVpcId=beta)
    link = {"VpcPeeringConnectionId": made["VpcPeeringConnection"]["VpcPeeringConnectionId"]}
    hands.change("accept_vpc_peering_connection", "delete_vpc_peering_connection", **link)
    for spoke, other in (("alpha", "beta"), ("beta", "alpha")):
        for table in hands.demo.tagged("route_tables", Name=f"demo-{spoke}-private-*"):
            hands.route(table["RouteTableId"], RANGES[other], **link)
    return "peer", *link.values()


def witnesses(demo):
    """What verify says of alpha to beta, and whether packets get there."""
    source, target = (demo.hosts(cluster=spoke, role="api")[0] for spoke in RANGES)
    flows = bool(demo.reached(source["id"], [(target["address"], 6443)]))
    return demo.verify()["matrix"]["alpha"]["beta"], flows


SLOW_LEAKS = [
    pytest.param(leak, marks=pytest.mark.slow)
    for leak in (turn_around_in_the_hub, static_route, changed_association, peering)
]


@pytest.mark.parametrize("leak", [propagation, *SLOW_LEAKS])
def test_verify_names_a_leak_and_agrees_with_the_packets(demo, leak):
    with Hands(demo) as leaks, Hands(demo) as groups:
        causes = leak(leaks)
        findings = json.dumps(demo.verify()["findings"]).lower()
        assert demo.exit_code == 1
        assert [cause for cause in causes if cause not in findings] == []
        assert witnesses(demo) == ("exposed", False)

        groups.allow("alpha-api", "egress", SPOKES)
        groups.allow("beta-api", "ingress", SPOKES)
        assert witnesses(demo) == ("open", True)

        leaks.close()
        assert witnesses(demo) == ("isolated", False)
    assert demo.verify()["ok"]


@pytest.mark.slow
def test_a_machine_in_the_hub_is_out_of_reach_until_its_group_lets_a_spoke_in(demo):
    with Hands(demo) as hands:
        [machine] = demo.aws(
            "ec2",
            "run_instances",
            ImageId="ami-0123456789abcdef0",
            MinCount=1,
            MaxCount=1,
            SubnetId=hands.id_of("subnets", "hub-access-us-east-1a"),
            SecurityGroupIds=[hands.id_of("security_groups", "hub-vpn")],
        )["Instances"]
        hands.callback(eventually, lambda: not demo.hosts(id=machine["InstanceId"]))
        hands.callback(demo.aws, "ec2", "terminate_instances", InstanceIds=[machine["InstanceId"]])
        eventually(lambda: demo.hosts(id=machine["InstanceId"]))

        def seen():
            flows = demo.reached("demo-alpha-etcd-0", [(machine["PrivateIpAddress"], 443)])
            return demo.verify()["clusters"]["alpha"]["into_hub"], bool(flows)

        assert seen() == ("closed", False)
        hands.allow("hub-vpn", "ingress", SPOKES)
        assert seen() == ("open", True)


def test_a_missing_way_back_is_named_and_cuts_the_packets_without_being_asked(demo):
    def answers():
        demo.kubectl("beta", "get", "--raw", "/readyz", "--request-timeout=3s", succeeds=None)
        return demo.exit_code == 0

    with Hands(demo) as hands:
        hands.change(
            "disable_transit_gateway_route_table_propagation",
            "enable_transit_gateway_route_table_propagation",
            TransitGatewayRouteTableId=hands.spokes_table,
            TransitGatewayAttachmentId=hands.attachment("hub"),
        )
        eventually(lambda: not answers())
        report = demo.verify()
        assert report["clusters"]["beta"]["api"] == "unreachable"
        assert hands.spokes_table in json.dumps(report["findings"])
    eventually(answers)
