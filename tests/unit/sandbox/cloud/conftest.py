"""One emulator for all these tests. Each makes its own VPC and names, so none sees another's."""

import functools
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from benchmarks.loadtest.account import emulated_account


@pytest.fixture(scope="session")
def environment():
    with emulated_account() as variables:
        yield variables


@pytest.fixture(scope="session")
def aws(environment):
    session = boto3.Session(
        environment["AWS_ACCESS_KEY_ID"],
        environment["AWS_SECRET_ACCESS_KEY"],
        region_name="us-east-1",
    )
    config = Config(retries={"total_max_attempts": 1}, proxies={})
    return functools.cache(
        functools.partial(
            session.client, endpoint_url=environment["AWS_ENDPOINT_URL"], config=config
        )
    )


@pytest.fixture
def ec2(aws):
    return aws("ec2")


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def refused():
    @contextmanager
    def expect(code):
        with pytest.raises(ClientError) as caught:
            yield
        assert caught.value.response["Error"]["Code"] == code

    return expect


@pytest.fixture
def vpc(ec2):
    """10.0.0.0/28 is in zone a, and 10.0.1.0/28 in zone b."""
    vpc_id = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnets = [
        ec2.create_subnet(
            VpcId=vpc_id, CidrBlock=f"10.0.{index}.0/28", AvailabilityZone=f"us-east-1{zone}"
        )["Subnet"]["SubnetId"]
        for index, zone in enumerate("ab")
    ]
    group = ec2.create_security_group(VpcId=vpc_id, GroupName="hosts", Description="hosts")
    return SimpleNamespace(id=vpc_id, subnets=subnets, group=group["GroupId"])


@pytest.fixture
def run(ec2):
    def launch(**request):
        defaults = {"ImageId": "ami-0123456789abcdef0", "MinCount": 1, "MaxCount": 1}
        return ec2.run_instances(**defaults | request)["Instances"][0]["InstanceId"]

    return launch


@pytest.fixture
def describe(ec2):
    def instance(instance_id):
        return ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"][0]

    return instance


@pytest.fixture
def interfaces(ec2, vpc):
    def in_vpc():
        filters = [{"Name": "vpc-id", "Values": [vpc.id]}]
        return ec2.describe_network_interfaces(Filters=filters)["NetworkInterfaces"]

    return in_vpc
