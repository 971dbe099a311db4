"""examples/lab.yaml, in an account that denies a create without its tags or its boundary."""

import json

import pytest

from infra.fleet import load_fleet
from tests.fleets import LAB, edited, plan_of
from tests.waiting import eventually

pytestmark = pytest.mark.slow

FLEET = load_fleet(LAB)
KINDS = ("instances", "volumes", "network_interfaces", "vpcs", "subnets", "security_groups")


def tags_of(thing):
    listed = thing.get("Tags") or thing.get("TagSet") or thing["TagList"]
    return {tag["Key"]: tag["Value"] for tag in listed}


def test_the_lab_deploys_and_a_second_update_changes_nothing(empty):
    up = ("up", "--build", "--no-hosts", "-f", LAB)
    empty.run(*up, "--no-deploy")
    with pytest.raises(AssertionError, match="lacks the tag CostCenter"):
        empty.aws("ec2", "create_vpc", CidrBlock="10.9.0.0/16")
    blocked = {"PublicAccessBlockConfiguration": {"BlockPublicPolicy": True}}
    empty.aws("s3control", "put_public_access_block", AccountId=FLEET.account, **blocked)
    empty.run(*up)
    for stack in ("hub", "train"):
        assert " unchanged" in empty.up(stack, "--refresh", "--expect-no-changes")
    assert (empty.state / "logs/cloud.log").read_text().count(" denied ") == 1
    report = json.loads(empty.operator("kubespoke", "preflight", "--json", succeeds=None))
    # The emulator's copy of EC2's offers has no GB200, and has B300s in other zones.
    lacking = {each["check"] for each in report["checks"] if each["result"] != "ok"}
    assert lacking == {"quota", "instance type"}
    assert "cloudfront.net" in empty.operator(
        "pulumi", "stack", "output", "oidc_issuer", "-s=train"
    )

    # Without hosts no controller fills a Block.
    for pool in ("h100", "b300", "gb200", "data"):
        group = {
            "AutoScalingGroupName": plan_of("train", LAB).names.pool_group(pool),
            "DesiredCapacity": 1,
        }
        empty.aws("autoscaling", "set_desired_capacity", **group)
        eventually(lambda pool=pool: empty.tagged("instances", pool=pool))
    has_the_companys_tags(empty)
    assert tags_of(empty.tagged("instances", pool="h100")[0])["CostCenter"] == "ml-4712"
    assert {each["KmsKeyId"] for each in empty.tagged("volumes", fleet="lab")} == {FLEET.kms_key}


def has_the_companys_tags(sandbox):
    made = [each for kind in KINDS for each in sandbox.tagged(kind, fleet="lab")]
    for bucket in sandbox.aws("s3", "list_buckets")["Buckets"]:
        made.append(sandbox.aws("s3", "get_bucket_tagging", Bucket=bucket["Name"]))
    made += sandbox.aws("secretsmanager", "list_secrets")["SecretList"]
    assert [each for each in made if not FLEET.tags.keys() <= tags_of(each).keys()] == []


def test_rules_that_are_added_to_a_live_fleet_replace_no_volume_and_no_node(empty):
    def lasting():
        nodes = empty.tagged("instances", role="node") + empty.tagged("instances", role="etcd")
        volumes = empty.tagged("volumes", role="etcd")
        return {each["InstanceId"] for each in nodes} | {each["VolumeId"] for each in volumes}

    small = {"name": "lab", "clusters.alpha": None}
    small["clusters.beta.pod_roles"] = {"ml/a": {"read": ["s3://data"]}}
    edited(empty.directory, small)
    up = ("up", "--no-hosts", "-f", empty.fleet)
    empty.run(*up)
    before = lasting()
    rules = FLEET.model_dump(include={"tags", "iam", "kms_key"})
    edited(empty.directory, small | rules)
    empty.run(*up, "--no-deploy")
    said = json.loads(empty.operator("kubespoke", "plan", "beta", "--json"))
    assert {"encryption-kept", "path-kept"} <= {each["code"] for each in said["effects"]}
    assert not said["dangerous"]
    empty.run(*up)
    assert lasting() == before
    has_the_companys_tags(empty)
    roles = [each for each in empty.aws("iam", "list_roles")["Roles"] if "lab-" in each["RoleName"]]
    for role in roles:
        described = empty.aws("iam", "get_role", RoleName=role["RoleName"])["Role"]
        assert (
            described["PermissionsBoundary"]["PermissionsBoundaryArn"]
            == FLEET.iam.permissions_boundary
        )
    assert len(roles) > 4
    for stack in ("hub", "beta"):
        assert " unchanged" in empty.up(stack, "--refresh", "--expect-no-changes")
