"""What the emulator has no model of. The answers are held to botocore's."""

import boto3
import pytest
from botocore.stub import Stubber

from kubespoke.operations.preflight.hosts import hosts_of
from kubespoke.operations.preflight.machines import Machines
from kubespoke.operations.preflight.pools import check_reservation
from tests.fleets import EVERY_POOL_OPTION, edited, plan_of

HELD = {
    "CapacityReservationId": "cr-0123456789abcdef0",
    "State": "active",
    "InstanceType": "p5.48xlarge",
    "AvailabilityZone": "us-east-1b",
    "TotalInstanceCount": 2,
}


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    edits = {"clusters.beta.pools.work": EVERY_POOL_OPTION}
    return plan_of("beta", edited(tmp_path_factory.mktemp("fleet"), edits))


@pytest.fixture(scope="module")
def ec2():
    with Stubber(boto3.client("ec2", "us-east-1")) as stub:
        yield stub


@pytest.mark.parametrize(
    ("held", "result", "said"),
    [
        ({}, "ok", "holds 2 instances"),
        (None, "failed", "is not in this region"),
        ({"ReservationType": "capacity-block"}, "failed", "is a Capacity Block"),
        ({"State": "expired"}, "failed", "is expired"),
        ({"AvailabilityZone": "us-east-1a"}, "failed", "is for p5.48xlarge in us-east-1a"),
        ({"PlacementGroupArn": "arn:aws:ec2:::group/a"}, "failed", "is in the placement group a"),
    ],
)
def test_a_reservation_must_suit_its_pool(ec2, plan, held, result, said):
    call = "describe_capacity_reservations"
    if held is None:
        ec2.add_client_error(call, "InvalidCapacityReservationId.NotFound")
    else:
        ec2.add_response(call, {"CapacityReservations": [HELD | held]})
    [finding] = check_reservation(ec2.client, "beta", plan.pools[0], HELD["CapacityReservationId"])
    assert (finding.result, said in finding.message) == (result, True)


@pytest.mark.parametrize(
    ("of_pool", "device", "gib", "fix"),
    [
        (True, "/dev/sda1", 500, ""),
        (True, "/dev/sda1", 501, "set `root_disk_gib` to 501 or more"),
        (False, "/dev/xvda", 21, "choose a smaller image"),
        (False, "/dev/sda1", 8, ""),
    ],
)
def test_an_image_must_fit_the_root_disk_that_it_is_given(ec2, plan, of_pool, device, gib, fix):
    disks = [{"DeviceName": device, "Ebs": {"VolumeSize": gib}}]
    image = {"State": "available", "Architecture": "x86_64", "RootDeviceName": device}
    ec2.add_response("describe_images", {"Images": [image | {"BlockDeviceMappings": disks}]})
    machines = Machines(ec2.client, list(hosts_of(plan)))
    [finding] = machines.check_image(plan.pools[0].image if of_pool else plan.image)
    assert finding.fix == fix


def test_an_image_of_another_system_is_refused_with_those_that_work(ec2, plan):
    name = "ubuntu/images/hvm-ssd/ubuntu-jammy-22.04-amd64-server-20261001"
    image = {"State": "available", "Architecture": "x86_64", "Name": name}
    ec2.add_response("describe_images", {"Images": [image]})
    [finding] = Machines(ec2.client, list(hosts_of(plan))).check_image(plan.image)
    assert finding.message.endswith("is Ubuntu 22.04, on which hosts do not boot")
    assert finding.fix.startswith("use Debian 13, Debian 12 or Ubuntu 24.04")
