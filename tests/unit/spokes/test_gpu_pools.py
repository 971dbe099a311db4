import json

import pulumi
import pytest

from spokes.addons.catalog import Found, render
from spokes.node_spec import node_specs
from tests.fleets import LAB, ROOT, edited, plan_of
from tests.unit.mocks import FakeAccount, deploy

BLOCK = "cr-0123456789abcdef0"
GOLDEN = json.loads((ROOT / "tests/unit/golden/launch-templates.json").read_text())
"""From the EC2 User Guide's pages on EFA: each interface's card, device and type."""
HELD = {
    "CapacityReservationId": BLOCK,
    "InstanceType": "p5.48xlarge",
    "AvailabilityZone": "us-east-1a",
}
H100 = "clusters.train.pools.h100"


def train(fleet=LAB, **account):
    return deploy("train", fleet, account=FakeAccount(id="123456789012", **account))


@pytest.fixture(scope="module")
def lab():
    return train()


@pytest.fixture(scope="module")
def every_type(tmp_path_factory):
    pools = {
        f"p{number}": {
            "instance_type": kind,
            "image": "ami-0fedcba9876543210",
            "zone": "us-east-1a",
            "cidr": f"10.64.{128 + number}.0/24",
            "max": 1,
            "capacity_block": BLOCK,
        }
        for number, kind in enumerate(GOLDEN)
    }
    return train(edited(tmp_path_factory.mktemp("fleet"), {"clusters.train.pools": pools}, LAB))


@pytest.mark.parametrize("kind", GOLDEN)
def test_a_gpu_type_gets_the_interfaces_that_aws_advises(every_type, kind):
    interfaces = every_type.one("ec2.LaunchTemplate", instanceType=kind)["networkInterfaces"]
    plain = {"networkCardIndex": 0, "interfaceType": "interface"}
    shown = "{networkCardIndex:g} {deviceIndex:g} {interfaceType}"
    assert [shown.format(**plain | each) for each in interfaces] == GOLDEN[kind]


def test_a_blocks_group_names_its_market_and_starts_empty(lab):
    template, group = (
        lab.one(k, "train-h100") for k in ("ec2.LaunchTemplate", "autoscaling.Group")
    )
    assert template["instanceMarketOptions"] == {"marketType": "capacity-block"}
    target = template["capacityReservationSpecification"]["capacityReservationTarget"]
    assert target == {"capacityReservationId": BLOCK}
    assert (group["minSize"], group["launchTemplate"]["version"]) == (0, "7")


def test_the_next_block_changes_the_pool_and_no_api_host(lab, tmp_path):
    moved = train(edited(tmp_path, {f"{H100}.capacity_block": "cr-0fffffffffffffff0"}, LAB))
    before = {each.urn: each.inputs for each in lab.all}
    assert {(each.kind, each.name) for each in moved.all if before[each.urn] != each.inputs} == {
        ("autoscaling.Group", "train-h100"),
        ("ec2.LaunchTemplate", "train-h100"),
        ("kubespoke.Release", "train"),
    }


def test_nodes_join_the_placement_group_of_their_reservation(tmp_path):
    edits = {f"{H100}.capacity_block": None, f"{H100}.capacity_reservation": BLOCK}
    held = HELD | {"PlacementGroupArn": "arn:aws:ec2:us-east-1:123456789012:placement-group/close"}
    stack = train(edited(tmp_path, edits, LAB), reservations={BLOCK: held})
    assert stack.one("ec2.LaunchTemplate", "train-h100")["placement"] == {"groupName": "close"}


def test_a_resource_group_of_reservations_is_named_by_its_arn(tmp_path):
    arn = "arn:aws:resource-groups:us-east-1:123456789012:group/gpus"
    stack = train(edited(tmp_path, {"clusters.train.pools.b300.capacity_reservation": arn}, LAB))
    named = stack.one("ec2.LaunchTemplate", "train-b300")["capacityReservationSpecification"]
    assert named == {"capacityReservationTarget": {"capacityReservationResourceGroupArn": arn}}


@pytest.mark.parametrize(
    ("edits", "account", "said"),
    [
        (
            {f"{H100}.capacity_block": None, f"{H100}.capacity_reservation": BLOCK},
            {"reservations": {BLOCK: HELD | {"ReservationType": "capacity-block"}}},
            f"is a Capacity Block; write `capacity_block: {BLOCK}`",
        ),
        ({}, {"reservations": {BLOCK: HELD}}, f"write `capacity_reservation: {BLOCK}`"),
        ({}, {"architectures": {"ami-0aaaaaaaaaaaaaaa2": "x86_64"}}, "name an image for arm64"),
    ],
)
def test_a_pool_that_could_never_launch_is_refused(tmp_path, edits, account, said):
    with pytest.raises(pulumi.RunError, match=said):
        train(edited(tmp_path, edits, LAB), **account)


def test_lustres_ports_are_open_both_ways_before_a_node_launches(lab):
    group = lab.one("autoscaling.Group", "train-h100")
    ends = ("referencedSecurityGroupId", "securityGroupId")
    opened = {
        (*(lab.by_id(r[end]).name for end in ends), r["fromPort"], r["toPort"])
        for r in lab.needed_by(group)
        if r.kind == "vpc.SecurityGroupIngressRule" and r["description"] == "Lustre"
    }
    pairs = (("node", "lustre"), ("lustre", "node"), ("lustre", "lustre"))
    assert opened == {
        (f"train-{source}", f"train-{target}", *ports)
        for source, target in pairs
        for ports in ((988, 988), (1018, 1023))
    }


def test_each_pool_gets_the_binaries_and_wheels_of_its_architecture():
    specs, objects = node_specs(plan_of("train", LAB), "123456789012")
    x86, arm = specs["pool-h100"], specs["pool-gb200"]
    assert set(x86.programs.values()).isdisjoint(arm.programs.values())
    assert ["aarch64" in " ".join(spec.agent) for spec in (x86, arm)] == [False, True]
    assert "x86_64" not in " ".join(arm.agent)
    for spec, architecture in ((x86, "amd64"), (arm, "arm64")):
        listing = json.loads(objects[f"release/node-1.37.3-{architecture}.json"]())
        assert listing["architecture"] == architecture
        assert listing["programs"].items() <= spec.programs.items()


def test_the_efa_plugin_runs_on_just_the_nodes_that_have_efa_and_huge_pages():
    plan = plan_of("train", LAB)
    named = {
        each["metadata"]["name"]: each
        for each in render(plan, Found(account_id="123456789012", partition="aws", nlb="nlb"))
    }
    selector = named["efa-device-plugin"]["spec"]["template"]["spec"]["nodeSelector"]
    chosen = {pool.name for pool in plan.pools if selector.items() <= pool.labels.items()}
    specs, _ = node_specs(plan, "123456789012")
    paged = {name[5:] for name, spec in specs.items() if "nr_hugepages" in str(spec.files)}
    assert chosen == paged == {"h100", "b300", "gb200"}


def test_only_a_fatal_xid_withdraws_a_gpu():
    objects = render(
        plan_of("train", LAB), Found(account_id="123456789012", partition="aws", nlb="nlb")
    )
    [plugin] = (each for each in objects if each["metadata"]["name"] == "nvidia-device-plugin")
    [container] = plugin["spec"]["template"]["spec"]["containers"]
    settings = {each["name"]: each["value"] for each in container["env"]}
    ignored = set(map(int, settings["DP_DISABLE_HEALTHCHECKS"].split(",")))
    assert {13, 31, 43, 45, 94} <= ignored
    assert ignored.isdisjoint({48, 79, 119})
