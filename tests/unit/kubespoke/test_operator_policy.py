"""The operator's policy keeps up with the code. A drill lives a fleet's whole life on it."""

import json
import re

import botocore.session
import pytest
from botocore import xform_name

from infra.fleet import load_fleet
from infra.plan.names import ClusterNames
from kubespoke.operations.preflight.policy import BY_RESOURCE, operator_actions, operator_policy
from sandbox.cloud.iam.conditions import like
from sandbox.cloud.iam.policy import Caller, Need, why_denied
from tests.fleets import ROOT, edited
from tests.unit.mocks import deploy

SERVICES = {"elbv2": "elasticloadbalancing", "service-quotas": "servicequotas"} | {
    name: name
    for name in ("acm", "autoscaling", "ec2", "iam", "kms", "s3", "secretsmanager", "ssm")
}
# S3's operations whose action has another name.
S3_ACTIONS = {
    "CompleteMultipartUpload": "PutObject",
    "CreateMultipartUpload": "PutObject",
    "DeleteObjects": "DeleteObject",
    "GetPublicAccessBlock": "GetBucketPublicAccessBlock",
    "HeadObject": "GetObject",
    "ListObjectsV2": "ListBucket",
    "PutBucketEncryption": "PutEncryptionConfiguration",
    "PutBucketLifecycleConfiguration": "PutLifecycleConfiguration",
    "PutPublicAccessBlock": "PutBucketPublicAccessBlock",
    "UploadPart": "PutObject",
}


def sources(*packages):
    return [path for package in packages for path in (ROOT / package).rglob("*.py")]


def test_every_type_that_a_stack_makes_has_its_actions(hub, alpha, frontier):
    made = {r.kind for s in (hub, alpha, frontier) for r in s.all if r.type.startswith("aws:")}
    assert made - BY_RESOURCE.keys() == set()


def test_what_status_and_the_docs_tell_an_operator_to_run_is_allowed():
    assert {"ec2:GetConsoleOutput", "sns:Subscribe"} <= set(operator_actions())


def test_every_call_in_an_operators_code_is_allowed():
    code = "".join(path.read_text() for path in sources("kubespoke", "infra"))
    words = set(re.findall(r'[."](\w+)[("\n]', code)) - {"sign", "verify"}  # not KMS's
    session, called = botocore.session.Session(), {}
    for service, prefix in SERVICES.items():
        for name in session.get_service_model(service).operation_names:
            if xform_name(name) in words:
                called.setdefault(name, []).append(f"{prefix}:{S3_ACTIONS.get(name, name)}")
    assert "GetSecretValue" in called
    granted = operator_actions()
    assert [
        actions
        for actions in called.values()
        if not any(like(action, pattern) for action in actions for pattern in granted)
    ] == []


@pytest.mark.parametrize("name", ["demo", "internal", "x" * 32])
def test_it_fits_a_managed_policy_and_reaches_only_the_fleets_own(tmp_path, name):
    fleet = load_fleet(edited(tmp_path, {"name": name, "account": "012345678901"}))
    policy = json.dumps(operator_policy(fleet), separators=",:")
    assert len(policy) <= 6144

    def may(action, resource="*", region="us-east-1"):
        need = Need(action, resource, {"aws:requestedregion": region})
        return not why_denied(Caller(name="ada", policies=[policy]), need)

    for names in (ClusterNames(each, "alpha", "us-east-1") for each in (name, "other")):
        secret = f"arn:aws:secretsmanager:us-east-1:012345678901:secret:{names.secret_prefix}k"
        assert {
            may("s3:GetObject", f"arn:aws:s3:::{names.bucket('012345678901')}/key"),
            may("iam:PassRole", f"arn:aws:iam::012345678901:role/{names.role('api')}"),
            may("secretsmanager:GetSecretValue", secret),
        } == {names.fleet == name}
    assert may("ec2:CreateVpc")
    assert not may("ec2:CreateVpc", region="eu-west-1")
    assert not may("iam:CreateUser")


def test_a_stack_is_refused_in_another_account_and_its_provider_knows_the_right_one(tmp_path):
    with pytest.raises(Exception, match="but the fleet file's `account` is 111111111111"):
        deploy("hub", edited(tmp_path, {"account": "111111111111"}))
    stack = deploy("hub", edited(tmp_path, {"account": "012345678901"}))
    assert json.loads(stack.one("pulumi.aws")["allowedAccountIds"]) == ["012345678901"]


def test_no_command_signs_in_past_the_account_key():
    direct = re.compile(r"LiveAccount\.connect\((fleet|plan)")
    unchecked = [path for path in sources("kubespoke") if direct.search(path.read_text())]
    assert unchecked == [], "use LiveAccount.of, with the fleet or the plan"
