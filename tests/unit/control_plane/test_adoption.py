"""Which live parts a stack takes for its own. A drill holds the import to the real engine."""

from dataclasses import replace

import pytest

from control_plane.adoption import orphans
from infra.aws.host_parts import INSTANCE, INTERFACE, VOLUME, VPC_TAG, HostPart
from infra.errors import KubespokeError
from tests.fleets import plan_of

PLAN = plan_of("alpha")
MEMBER = PLAN.etcd.members[1]
VPC = {("aws:ec2/vpc:Vpc", "alpha"): "vpc-1"}
HOST = HostPart(type=INSTANCE, id="i-1", host="etcd-1", vpc="vpc-1", place=str(MEMBER.address))
DISK = HostPart(type=VOLUME, id="vol-1", host="etcd-1", vpc="vpc-1", place=MEMBER.zone)


def adopted(*parts, recorded=VPC):
    return dict(orphans("alpha", PLAN, parts, recorded))


def test_what_the_state_lacks_is_adopted():
    address = str(PLAN.monitor.address)
    monitor = HostPart(type=INTERFACE, id="eni-1", host="monitor", vpc="vpc-1", place=address)
    assert adopted(HOST, DISK, monitor) == {
        (INSTANCE, "alpha-etcd-1"): "i-1",
        (VOLUME, "alpha-etcd-1"): "vol-1",
        (INTERFACE, "alpha-monitor"): "eni-1",
    }


def test_a_host_is_adopted_in_the_place_of_the_one_that_it_replaced():
    key = INSTANCE, "alpha-etcd-1"
    assert adopted(HOST, recorded=VPC | {key: "i-0"}) == {key: "i-1"}
    assert adopted(HOST, recorded=VPC | {key: "i-1"}) == {}


def test_no_volume_takes_the_place_of_a_recorded_one():
    assert adopted(DISK, recorded=VPC | {(VOLUME, "alpha-etcd-1"): "vol-0"}) == {}


@pytest.mark.parametrize(
    "change", [{"vpc": "vpc-lost"}, {"vpc": None}, {"place": "elsewhere"}, {"host": "etcd-6"}]
)
def test_what_is_another_stacks_or_not_in_the_plan_is_left_alone(change):
    assert adopted(replace(HOST, **change), replace(DISK, **change)) == {}


def test_of_two_volumes_neither_is_guessed_to_hold_the_data():
    with pytest.raises(KubespokeError, match="vol-1 and vol-2 have its tags"):
        adopted(DISK, replace(DISK, id="vol-2"))


def test_every_data_volume_names_its_vpc(alpha):
    tagged = {volume["tags"][VPC_TAG] for volume in alpha.of("ebs.Volume")}
    assert tagged == {alpha.one("ec2.Vpc").id}
