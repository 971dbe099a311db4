"""What the account does once the supervisor has told it of a lost zone, or a lost NAT gateway."""

import json
from functools import partial

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ReadTimeoutError

from sandbox.account import Account
from tests.waiting import eventually


@pytest.fixture
def report(environment):
    tell = partial(Account(environment["AWS_ENDPOINT_URL"]).report, {}, [])
    yield tell
    tell()


def test_a_launch_there_fails_and_leaves_no_interface(report, vpc, run, refused, interfaces):
    report(lost_zones=["us-east-1a"])
    with refused("InsufficientInstanceCapacity"):
        run(SubnetId=vpc.subnets[0])
    assert interfaces() == []
    report()
    assert run(SubnetId=vpc.subnets[0])


def test_a_group_launches_in_its_other_zones_or_says_why_it_cannot(report, aws, ec2, vpc, name):
    report(lost_zones=["us-east-1a"])
    ec2.create_launch_template(
        LaunchTemplateName=name, LaunchTemplateData={"ImageId": "ami-0123456789abcdef0"}
    )
    scaling = aws("autoscaling")
    for group, subnets in ((name, vpc.subnets), (f"{name}-pool", vpc.subnets[:1])):
        scaling.create_auto_scaling_group(
            AutoScalingGroupName=group,
            LaunchTemplate={"LaunchTemplateName": name, "Version": "1"},
            VPCZoneIdentifier=",".join(subnets),
            MinSize=2,
            MaxSize=2,
        )

    def zones():
        found = scaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])
        return [each["AvailabilityZone"] for each in found["AutoScalingGroups"][0]["Instances"]]

    assert eventually(zones) == ["us-east-1b", "us-east-1b"]
    failed, *_ = eventually(
        lambda: scaling.describe_scaling_activities(AutoScalingGroupName=f"{name}-pool")[
            "Activities"
        ]
    )
    assert "no capacity in us-east-1a" in failed["StatusMessage"]


def test_only_that_zones_alarm_rings_and_it_ends_when_the_zone_is_back(report, aws, vpc, name):
    [nlb] = aws("elbv2").create_load_balancer(Name=name, Type="network", Subnets=vpc.subnets)[
        "LoadBalancers"
    ]
    topic = aws("sns").create_topic(Name=name)["TopicArn"]
    queue = aws("sqs").create_queue(QueueName=name)["QueueUrl"]
    aws("sns").subscribe(TopicArn=topic, Protocol="sqs", Endpoint=topic.replace(":sns:", ":sqs:"))
    for zone in ("us-east-1a", "us-east-1b"):
        suffix = nlb["LoadBalancerArn"].partition(":loadbalancer/")[2]
        aws("cloudwatch").put_metric_alarm(
            AlarmName=f"{name}-{zone}",
            Namespace="AWS/NetworkELB",
            MetricName="ZonalHealthStatus",
            Dimensions=[
                {"Name": "LoadBalancer", "Value": suffix},
                {"Name": "AvailabilityZone", "Value": zone},
            ],
            Statistic="Maximum",
            Period=1,
            EvaluationPeriods=1,
            ComparisonOperator="LessThanThreshold",
            Threshold=1,
            TreatMissingData="breaching",
            AlarmActions=[topic],
            OKActions=[topic],
        )

    def heard():
        found = aws("sqs").receive_message(QueueUrl=queue, MaxNumberOfMessages=10)
        said = (json.loads(json.loads(m["Body"])["Message"]) for m in found.get("Messages", []))
        return [(each["AlarmName"], each["NewStateValue"]) for each in said]

    report(lost_zones=["us-east-1a"])
    assert eventually(heard) == [(f"{name}-us-east-1a", "ALARM")]
    report()
    assert eventually(heard) == [(f"{name}-us-east-1a", "OK")]


def test_a_caller_without_a_nat_gateway_hears_from_s3_and_from_nothing_else(
    report, aws, environment
):
    sts = boto3.client(
        "sts",
        "us-east-1",
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        aws_access_key_id=environment["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=environment["AWS_SECRET_ACCESS_KEY"],
        config=Config(retries={"total_max_attempts": 1}, proxies={}, read_timeout=1),
    )
    report(s3_only=["127.0.0.1/32"])
    assert "Buckets" in aws("s3").list_buckets()
    with pytest.raises(ReadTimeoutError):
        sts.get_caller_identity()
    report()
    assert aws("sts").get_caller_identity()["Account"]
