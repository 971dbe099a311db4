"""What AWS refuses of GPU pools, and what a company's account refuses."""

import json
import secrets
import time
import urllib.request
from dataclasses import asdict

import pytest

from control_plane.policies import allow
from sandbox.stand_ins import PATH, StandIns
from tests.roles import as_host, document
from tests.waiting import eventually

P5, HOUR = "p5.48xlarge", 3600
AS_BLOCK = {"InstanceMarketOptions": {"MarketType": "capacity-block"}}
BOUNDARY = "arn:aws:iam::123456789012:policy/Boundary"
TAGS = [{"Key": "CostCenter", "Value": "1"}]


@pytest.fixture
def stand_in(environment):
    def make(**wanted):
        body = json.dumps(asdict(StandIns(region="us-east-1", **wanted))).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(environment["AWS_ENDPOINT_URL"] + PATH, body, 60).close()

    yield make
    make(required_tags=[])


def test_a_block_takes_launches_of_its_market_within_its_dates_and_then_ends_them(
    stand_in, run, vpc, describe, refused
):
    id_, now = f"cr-0{secrets.token_hex(8)}", time.time()
    held = {"CapacityReservationId": id_, "ReservationType": "capacity-block"}
    held |= {"InstanceType": P5, "AvailabilityZone": "us-east-1a", "TotalInstanceCount": 1}
    stand_in(reservations=[held | {"StartDate": now + HOUR, "EndDate": now + 9 * HOUR}])

    def launch(**request):
        target = {"CapacityReservationTarget": {"CapacityReservationId": id_}}
        placed = {"InstanceType": P5, "SubnetId": vpc.subnets[0]}
        return run(CapacityReservationSpecification=target, **placed | request)

    with refused("InvalidParameterValue"):
        launch(**AS_BLOCK)
    stand_in(dates={id_: (now, now + 9 * HOUR)})
    for wrong in ({}, AS_BLOCK | {"SubnetId": vpc.subnets[1]}):
        with refused("InvalidParameterValue"):
            launch(**wrong)
    instance = launch(**AS_BLOCK)
    with refused("ReservationCapacityExceeded"):
        launch(**AS_BLOCK)
    stand_in(dates={id_: (now, now + HOUR / 2)})
    eventually(lambda: describe(instance)["State"]["Name"] == "terminated")
    with refused("InvalidParameterValue"):
        launch(**AS_BLOCK)


def test_efa_needs_a_card_that_has_it(run, vpc, refused):
    def launch(card, device):
        plain = {"DeviceIndex": 0, "SubnetId": vpc.subnets[0]}
        efa = plain | {"NetworkCardIndex": card, "DeviceIndex": device, "InterfaceType": "efa-only"}
        run(InstanceType="p6-b300.48xlarge", NetworkInterfaces=[plain, efa])

    launch(16, 0)
    with refused("AttachmentLimitExceeded"):
        launch(0, 1)
    with refused("InvalidParameterValue"):
        launch(17, 0)


def test_an_image_must_have_its_types_architecture(stand_in, run, vpc, refused):
    stand_in(images={"ami-0a6464646": "arm64"})
    run(InstanceType="m8g.large", ImageId="ami-0a6464646", SubnetId=vpc.subnets[0])
    for wrong in ({"InstanceType": "m8g.large"}, {"InstanceType": P5, "ImageId": "ami-0a6464646"}):
        with refused("InvalidParameterValue"):
            run(SubnetId=vpc.subnets[0], **wrong)


def test_a_role_is_passed_only_with_pass_role(aws, environment, name, vpc, refused):
    iam = aws("iam")
    role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=document())["Role"]["Arn"]
    iam.create_instance_profile(InstanceProfileName=name)
    iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)

    def launch(caller, *more):
        ec2 = as_host(environment, caller, [allow("ec2:RunInstances", ["*"]), *more])("ec2")
        placed = {"ImageId": "ami-0123456789abcdef0", "SubnetId": vpc.subnets[0]}
        ec2.run_instances(MinCount=1, MaxCount=1, IamInstanceProfile={"Name": name}, **placed)

    with refused("UnauthorizedOperation"):
        launch(f"{name}-without")
    launch(f"{name}-with", allow("iam:PassRole", [role]))


def test_a_companys_account_wants_its_boundary_on_every_role(stand_in, aws, name, refused):
    stand_in(required_tags=[], boundary=BOUNDARY)
    role = {"RoleName": name, "AssumeRolePolicyDocument": document()}
    with refused("AccessDenied"):
        aws("iam").create_role(**role)
    aws("iam").create_role(**role, PermissionsBoundary=BOUNDARY)


@pytest.mark.parametrize(
    ("service", "operation", "plain", "tags"),
    [
        (
            "ec2",
            "create_vpc",
            {"CidrBlock": "10.0.0.0/16"},
            {"TagSpecifications": [{"ResourceType": "vpc", "Tags": TAGS}]},
        ),
        ("s3", "create_bucket", {"Bucket": "ruled"}, {"CreateBucketConfiguration": {"Tags": TAGS}}),
        ("secretsmanager", "create_secret", {"Name": "ruled"}, {"Tags": TAGS}),
        ("sns", "create_topic", {"Name": "ruled"}, {"Tags": TAGS}),
        ("logs", "create_log_group", {"logGroupName": "ruled"}, {"tags": {"CostCenter": "1"}}),
    ],
)
def test_a_companys_account_wants_its_tags_on_every_create(
    stand_in, aws, service, operation, plain, tags
):
    stand_in(required_tags=["CostCenter"])
    create = getattr(aws(service), operation)
    with pytest.raises(Exception, match="lacks the tag CostCenter"):
        create(**plain)
    create(**plain, **tags)
