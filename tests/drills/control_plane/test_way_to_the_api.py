"""What the NLB's settings and S3's endpoint are for, and that each check fails without them."""

from contextlib import contextmanager

import pytest

from infra.plan.names import ClusterNames
from sandbox.network.addresses import CLOUD_PORT, ROUTER
from tests.drills.spokes.test_isolation import addresses
from tests.waiting import eventually

NAMES = ClusterNames("demo", "beta", "us-east-1")  # one API server, in one of three zones


def nlb(demo):
    return demo.aws("elbv2", "describe_load_balancers", Names=[NAMES.load_balancer])[
        "LoadBalancers"
    ][0]


def answers(demo, address, on=None):
    command = ("curl", "-sk", "--max-time", "3", f"https://{address}/livez")
    return (
        demo.on(on, *command, succeeds=None) if on else demo.operator(*command, succeeds=None)
    ) == "ok"


def every_zone_leads_to_the_server(demo):
    return all(answers(demo, address) for address in addresses(demo, "beta")[1])


def the_name_leads_there_from_the_vpn(demo):
    return answers(demo, nlb(demo)["DNSName"])


def a_server_reaches_itself_through_the_nlb(demo):
    """As a program of the operator's on an API host would, given a rule."""
    api, balancer = (
        demo.tagged("security_groups", Name=f"demo-beta-{role}")[0]["GroupId"]
        for role in ("api", "balancer")
    )
    port = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443}
    rule = {"GroupId": balancer, "IpPermissions": [port | {"UserIdGroupPairs": [{"GroupId": api}]}]}
    demo.aws("ec2", "authorize_security_group_ingress", **rule)
    try:
        demo.run("network")
        return answers(demo, nlb(demo)["DNSName"], on="demo-beta-api")
    finally:
        demo.aws("ec2", "revoke_security_group_ingress", **rule)


def own_route_table(demo):
    [table] = demo.tagged("route_tables", Name="demo-beta-private-us-east-1a")
    return table


def s3_answers_without_the_nat_gateway(demo):
    table = own_route_table(demo)
    [nat] = (route["NatGatewayId"] for route in table["Routes"] if "NatGatewayId" in route)
    route = {"RouteTableId": table["RouteTableId"], "DestinationCidrBlock": "0.0.0.0/0"}
    demo.aws("ec2", "delete_route", **route)
    try:
        return bool(demo.reached("demo-beta-etcd-0", [(ROUTER, CLOUD_PORT)]))
    finally:
        demo.aws("ec2", "create_route", **route, NatGatewayId=nat)
        demo.run("network")


@pytest.mark.parametrize(
    "check",
    [
        every_zone_leads_to_the_server,
        the_name_leads_there_from_the_vpn,
        a_server_reaches_itself_through_the_nlb,
        s3_answers_without_the_nat_gateway,
    ],
)
def test_as_deployed(demo, check):
    eventually(lambda: check(demo))


@contextmanager
def flipped(demo, operation, key, to, **resource):
    def set_to(value):
        demo.aws(
            "elbv2", operation, Attributes=[{"Key": key, "Value": str(value).lower()}], **resource
        )

    set_to(to)
    try:
        yield
    finally:
        set_to(not to)
        eventually(lambda: every_zone_leads_to_the_server(demo))


@pytest.mark.slow
def test_without_cross_zone_balancing_only_the_servers_zone_leads_to_it(demo):
    key, arn = "load_balancing.cross_zone.enabled", nlb(demo)["LoadBalancerArn"]
    with flipped(demo, "modify_load_balancer_attributes", key, False, LoadBalancerArn=arn):
        eventually(lambda: sum(answers(demo, each) for each in addresses(demo, "beta")[1]) == 1)
        assert not every_zone_leads_to_the_server(demo)


@pytest.mark.slow
def test_with_client_ip_preservation_others_get_through_but_the_server_itself_does_not(demo):
    [targets] = demo.aws("elbv2", "describe_target_groups", Names=[NAMES.target_group("api")])[
        "TargetGroups"
    ]
    key, arn = "preserve_client_ip.enabled", targets["TargetGroupArn"]
    with flipped(demo, "modify_target_group_attributes", key, True, TargetGroupArn=arn):
        eventually(lambda: not a_server_reaches_itself_through_the_nlb(demo))
        assert every_zone_leads_to_the_server(demo)
        assert answers(demo, nlb(demo)["DNSName"], on="demo-beta-pool-work")


@pytest.mark.slow
def test_the_name_of_an_internet_facing_nlb_leads_nowhere_from_the_vpn(demo):
    own = nlb(demo)
    [public] = demo.aws(
        "elbv2",
        "create_load_balancer",
        Name="public",
        Type="network",
        Scheme="internet-facing",
        Subnets=[zone["SubnetId"] for zone in own["AvailabilityZones"]],
        SecurityGroups=own["SecurityGroups"],
    )["LoadBalancers"]
    try:
        found = eventually(lambda: demo.operator("getent", "hosts", public["DNSName"]))
        assert found.startswith("203.0.113.")
        assert demo.reached(None, [(found.split()[0], 443)]) == set()
    finally:
        demo.aws("elbv2", "delete_load_balancer", LoadBalancerArn=public["LoadBalancerArn"])


@pytest.mark.slow
def test_without_its_endpoint_s3_goes_with_the_nat_gateway(demo):
    [endpoint] = demo.tagged("vpc_endpoints", Name="demo-beta-s3")
    change = ("ec2", "modify_vpc_endpoint")
    id_, tables = endpoint["VpcEndpointId"], [own_route_table(demo)["RouteTableId"]]
    demo.aws(*change, VpcEndpointId=id_, RemoveRouteTableIds=tables)
    try:
        assert not s3_answers_without_the_nat_gateway(demo)
    finally:
        demo.aws(*change, VpcEndpointId=id_, AddRouteTableIds=tables)
