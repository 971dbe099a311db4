import json
from dataclasses import replace

import pulumi_aws as aws
import pytest

from infra.fleet import load_fleet
from kubespoke.operations.changes.kept import kept
from spokes.addons.pod_roles import with_deployed_roles
from tests.fleets import LAB, edited, plan_of
from tests.unit.mocks import FakeAccount, Stack, deploy

ACCOUNT, FLEET = "123456789012", load_fleet(LAB)
NO_RULES = dict.fromkeys(("tags", "iam", "kms_key", "clusters.train.pools.h100.tags"))


@pytest.fixture(scope="module")
def lab_hub():
    return deploy("hub", LAB, account=FakeAccount(id=ACCOUNT))


@pytest.fixture(scope="module")
def train(lab_hub):
    def run(fleet=LAB, before=None, **account):
        stack = Stack(FakeAccount(id=ACCOUNT, **account), lab_hub.outputs, before)
        return deploy("train", fleet, stack=stack)

    return run


@pytest.fixture(scope="module")
def lab(train):
    return train(public_buckets_blocked=True)


@pytest.fixture(scope="module")
def without_rules(train, tmp_path_factory):
    return train(edited(tmp_path_factory.mktemp("fleet"), NO_RULES, LAB))


def tags_of(resource):
    tags = resource.inputs.get("tags", {})
    return {each["key"]: each["value"] for each in tags} if isinstance(tags, list) else tags


def takes_tags(resource):
    module, name = resource.kind.split(".")
    return hasattr(getattr(getattr(aws, module), name), "tags") and name != "BucketObjectv2"


def test_every_resource_that_takes_tags_has_the_companys(lab_hub, lab):
    made = [each for each in (*lab_hub.all, *lab.all) if each.type.startswith("aws:")]
    tagged = list(filter(takes_tags, made))
    assert len(tagged) > 100
    assert [each.urn for each in tagged if not FLEET.tags.keys() <= tags_of(each).keys()] == []


def test_all_that_a_template_launches_is_tagged_and_a_pools_own_tag_wins(lab):
    for template in lab.of("ec2.LaunchTemplate"):
        cost = "ml-4712" if template.name == "train-h100" else "ml-4711"
        assert {
            each["resourceType"]: each["tags"]["CostCenter"]
            for each in template["tagSpecifications"]
        } == dict.fromkeys(("instance", "volume", "network-interface"), cost)


def test_every_role_has_the_boundary_and_the_path(lab):
    roles = {(each["path"], each["permissionsBoundary"]) for each in lab.of("iam.Role")}
    assert roles == {("/ml/", FLEET.iam.permissions_boundary)}
    assert {each["path"] for each in lab.of("iam.InstanceProfile")} == {"/ml/"}


def test_the_key_encrypts_every_disk_the_bucket_and_the_vpns_log(lab_hub, lab):
    [rule] = lab.one("s3.BucketServerSideEncryptionConfiguration")["rules"]
    assert {
        *(each["kmsKeyId"] for each in lab.of("ebs.Volume")),
        *(each["rootBlockDevice"]["kmsKeyId"] for each in lab.of("ec2.Instance")),
        *(
            each["blockDeviceMappings"][0]["ebs"]["kmsKeyId"]
            for each in lab.of("ec2.LaunchTemplate")
        ),
        rule["applyServerSideEncryptionByDefault"]["kmsMasterKeyId"],
        lab_hub.one("cloudwatch.LogGroup")["kmsKeyId"],
    } == {FLEET.kms_key}


def test_plan_says_what_new_rules_leave_as_it_was(without_rules, lab):
    def said(stack):
        saved = {each.urn: each.inputs for each in stack.all}
        effects = kept(plan_of("train", LAB).rules, stack.outputs["settings"], saved)
        return {each.code: each.message for each in effects}

    assert "train-etcd-0" in said(without_rules)["encryption-kept"]
    assert "train-api" in said(without_rules)["path-kept"]
    assert said(lab) == {}


def test_a_pod_is_told_the_path_that_its_role_really_has():
    plan = plan_of("train", LAB)
    [role] = own = tuple(each for each in plan.pod_roles if not each.of_addon)
    plan = replace(plan, pod_roles=own)
    assert role.arn(ACCOUNT, "aws") == f"arn:aws:iam::{ACCOUNT}:role/ml/{role.name}"
    earlier = f"arn:aws:iam::{ACCOUNT}:role/{role.name}"
    [deployed] = with_deployed_roles(plan, FakeAccount(roles={role.name: earlier})).pod_roles
    assert deployed.arn(ACCOUNT, "aws") == earlier


def test_where_no_bucket_may_be_public_cloudfront_is_the_issuer(lab):
    issuer = "https://d1.cloudfront.net"
    assert lab.one("iam.OpenIdConnectProvider")["url"] == lab.account.issuer == issuer
    [statement] = json.loads(lab.one("s3.BucketPolicy", "train-oidc")["policy"])["Statement"]
    assert statement["Principal"] == {"Service": "cloudfront.amazonaws.com"}
    assert all(each["blockPublicPolicy"] for each in lab.of("s3.BucketPublicAccessBlock"))


def test_a_deployed_cluster_keeps_its_issuer_whatever_the_account_does(train, lab, without_rules):
    for before, blocked in ((without_rules, True), (lab, False)):
        after = train(before=before, public_buckets_blocked=blocked)
        assert after.outputs["oidc_issuer"] == before.outputs["oidc_issuer"]
