import pytest

from sandbox.account import Account
from tests.waiting import eventually


@pytest.fixture
def balancer(aws, vpc, name):
    return aws("elbv2").create_load_balancer(
        Name=name,
        Type="network",
        Scheme="internal",
        Subnets=vpc.subnets,
        SecurityGroups=[vpc.group],
    )["LoadBalancers"][0]


def test_a_balancer_has_a_name_and_an_interface_in_each_subnet(balancer, vpc, name, interfaces):
    suffix = balancer["LoadBalancerArn"].removeprefix(
        f"arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/net/{name}/"
    )
    assert balancer["DNSName"] == f"{name}-{suffix}.elb.us-east-1.amazonaws.com"
    assert [item["PrivateIpAddress"] for item in interfaces()] == ["10.0.0.4", "10.0.1.4"]
    for interface in interfaces():
        assert interface["Description"] == f"ELB net/{name}/{suffix}"
        assert interface["RequesterManaged"]
        assert [item["GroupId"] for item in interface["Groups"]] == [vpc.group]


def test_the_interfaces_follow_the_balancer(aws, ec2, balancer, vpc, interfaces):
    arn = balancer["LoadBalancerArn"]
    other = ec2.create_security_group(VpcId=vpc.id, GroupName="b", Description="b")["GroupId"]
    aws("elbv2").set_security_groups(LoadBalancerArn=arn, SecurityGroups=[other])
    assert [item["Groups"][0]["GroupId"] for item in interfaces()] == [other, other]
    aws("elbv2").delete_load_balancer(LoadBalancerArn=arn)
    assert interfaces() == []


@pytest.mark.usefixtures("balancer")
def test_two_balancers_cannot_share_a_name(aws, vpc, name, refused):
    with refused("DuplicateLoadBalancerName"):
        aws("elbv2").create_load_balancer(Name=name, Type="network", Subnets=vpc.subnets[:1])


def test_instance_targets_see_the_clients_address_by_default(aws, vpc, name):
    made = aws("elbv2").create_target_group(Name=name, Protocol="TCP", Port=1, VpcId=vpc.id)
    arn = made["TargetGroups"][0]["TargetGroupArn"]
    attributes = aws("elbv2").describe_target_group_attributes(TargetGroupArn=arn)["Attributes"]
    assert {"Key": "preserve_client_ip.enabled", "Value": "true"} in attributes


def test_a_target_registers_shows_what_its_probes_find_and_drains(aws, environment, run, vpc, name):
    elb, id_ = aws("elbv2"), run(SubnetId=vpc.subnets[0])
    made = elb.create_target_group(Name=name, Protocol="TCP", Port=1, VpcId=vpc.id)
    arn = made["TargetGroups"][0]["TargetGroupArn"]
    target = {"TargetGroupArn": arn, "Targets": [{"Id": id_}]}

    def health():
        found = elb.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]
        return [(it["TargetHealth"]["State"], it["TargetHealth"].get("Reason")) for it in found]

    def configure(key, value):
        attributes = [{"Key": key, "Value": value}]
        elb.modify_target_group_attributes(TargetGroupArn=arn, Attributes=attributes)

    def probe(verdict):
        Account(environment["AWS_ENDPOINT_URL"]).report({arn: {id_: verdict}}, frozen=[])
        return health()

    elb.register_targets(**target)
    assert health() == [("initial", "Elb.RegistrationInProgress")]
    eventually(lambda: health() == [("unused", "Target.NotInUse")])
    assert probe("initial") == [("initial", "Elb.InitialHealthChecking")]
    assert probe("healthy") == [("healthy", None)]
    assert probe("unhealthy") == [("unhealthy", "Target.FailedHealthChecks")]
    configure("target_health_state.unhealthy.connection_termination.enabled", "false")
    configure("target_health_state.unhealthy.draining_interval_seconds", "300")
    assert health() == [("unhealthy.draining", "Target.FailedHealthChecks")]
    elb.deregister_targets(**target)
    assert health() == [("draining", "Target.DeregistrationInProgress")]
