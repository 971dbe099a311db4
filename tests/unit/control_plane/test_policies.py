import json

import pytest

from control_plane.policies import STORAGE_KEY_ACTIONS
from infra.plan.names import ClusterNames
from tests.unit.mocks import statements

LOGS = ClusterNames("demo", "alpha", "us-east-1").logs_bucket("012345678901")
SECRETS = "arn:aws:secretsmanager:us-east-1:012345678901:secret:kubespoke/demo/alpha/"


def allowed(stack, role, action):
    return [arn for s in statements(stack, role) if s["Action"] == action for arn in s["Resource"]]


def but_logs(stack, role):
    return [each for each in statements(stack, role) if LOGS not in each["Resource"][0]]


@pytest.mark.parametrize("role", ["api", "etcd", "events-etcd", "monitor", "node"])
def test_a_control_plane_host_may_add_its_own_logs_and_nobody_may_read_or_change_any(alpha, role):
    granted = [s for s in statements(alpha, f"alpha-{role}") if LOGS in str(s["Resource"])]
    folders = [f"journals/{role}", *["audit"] * (role == "api")]
    adding = {
        "Effect": "Allow",
        "Action": "s3:PutObject",
        "Resource": [f"arn:aws:s3:::{LOGS}/v1/{folder}/*" for folder in folders],
        "Condition": {"Null": {"s3:if-none-match": "false"}},
    }
    assert granted == [adding] * (role != "node")


def test_each_kind_of_host_has_one_role_that_only_ec2_may_assume(alpha):
    roles = alpha.of("iam.Role")
    assert [role.name for role in roles] == [
        "alpha-api",
        "alpha-etcd",
        "alpha-events-etcd",
        "alpha-monitor",
        "alpha-node",
    ]
    for role in roles:
        [trust] = json.loads(role["assumeRolePolicy"])["Statement"]
        assert trust["Principal"] == {"Service": "ec2.amazonaws.com"}


@pytest.mark.parametrize(
    ("role", "keys"),
    [
        ("alpha-api", "encryption etcd-ca front-proxy-ca kubernetes-ca service-account"),
        ("alpha-etcd", "etcd-ca"),
        ("alpha-events-etcd", "events-etcd-ca"),
    ],
)
def test_a_host_reads_only_the_keys_that_it_uses(alpha, role, keys):
    expected = [f"{SECRETS}{key}-??????" for key in keys.split()]
    assert allowed(alpha, role, "secretsmanager:GetSecretValue") == expected


def test_every_hosts_channel_trusts_only_an_authority_that_no_host_may_read(alpha):
    for spec in alpha.one("kubespoke.Release")["specs"].values():
        assert spec["trust"]["kubespoke-channel"] == ["operator-ca"]
    for role in alpha.of("iam.Role"):
        secrets = allowed(alpha, role.name, "secretsmanager:GetSecretValue")
        assert [arn for arn in secrets if "operator-ca" in arn or "*" in arn] == []


def test_an_api_host_changes_nothing_but_its_own_groups_hosts_its_nodes_and_a_blocks_size(alpha):
    name = alpha.one("autoscaling.Group", "alpha-api")["name"]
    own = (
        f"arn:aws:autoscaling:us-east-1:012345678901:autoScalingGroup:*:autoScalingGroupName/{name}"
    )
    granted, bucket = {}, f"arn:aws:s3:::{alpha.outputs['bucket']}"
    for each in but_logs(alpha, "alpha-api"):
        granted.setdefault(each["Action"], []).extend(each["Resource"])
        if each["Action"] == "autoscaling:SetDesiredCapacity":
            conditions = each["Condition"]
        if "Reboot" in each["Action"] or "Terminate" in each["Action"]:
            tags = each["Condition"]["StringEquals"]
            assert [tags[f"aws:ResourceTag/kubespoke:{k}"] for k in ("cluster", "role")] == [
                "alpha",
                "node",
            ]
    for reading in ("s3:GetObject", "secretsmanager:GetSecretValue", *STORAGE_KEY_ACTIONS):
        del granted[reading]
    assert conditions["Null"] == {"aws:ResourceTag/kubespoke:capacity-block": "false"}
    assert conditions["StringEquals"]["aws:ResourceTag/kubespoke:cluster"] == "alpha"
    assert granted == {
        "autoscaling:CompleteLifecycleAction": [own],
        "autoscaling:RecordLifecycleActionHeartbeat": [own],
        "autoscaling:SetInstanceHealth": [own],
        "autoscaling:DescribeAutoScalingGroups": ["*"],
        "elasticloadbalancing:DescribeTargetHealth": ["*"],
        "autoscaling:SetDesiredCapacity": [own.rpartition(":")[0]],
        "s3:PutObject": [f"{bucket}/launches/*", f"{bucket}/blocks/*"],
        "ec2:DescribeAvailabilityZones": ["*"],
        "ec2:DescribeCapacityReservations": ["*"],
        "ec2:DescribeInstances": ["*"],
        "ec2:DescribeInstanceStatus": ["*"],
        "ec2:RebootInstances": ["arn:aws:ec2:us-east-1:012345678901:instance/*"],
        "autoscaling:TerminateInstanceInAutoScalingGroup": [own.rpartition(":")[0]],
        "ec2:DescribeInstanceTopology": ["*"],
        "s3:ListBucket": [bucket],
    }


def test_a_member_may_add_only_its_own_stores_markers_and_attach_only_its_volumes(alpha):
    by_action = {s["Action"]: s for s in but_logs(alpha, "alpha-events-etcd")}
    bucket = alpha.outputs["bucket"]
    assert by_action["s3:PutObject"]["Resource"] == [f"arn:aws:s3:::{bucket}/stores/events-etcd/*"]
    assert by_action["s3:PutObject"]["Condition"] == {"Null": {"s3:if-none-match": "false"}}
    assert by_action["ec2:AttachVolume"]["Condition"]["StringEquals"] == {
        "aws:ResourceTag/kubespoke:fleet": "demo",
        "aws:ResourceTag/kubespoke:cluster": "alpha",
        "aws:ResourceTag/kubespoke:role": "events-etcd",
    }


def test_whoever_attaches_a_volume_may_use_its_key_but_only_through_aws_services(alpha):
    for role in ("alpha-etcd", "alpha-events-etcd", "alpha-monitor"):
        granted = [s for s in statements(alpha, role) if s["Action"].startswith("kms:")]
        assert "kms:CreateGrant" in [each["Action"] for each in granted]
        ec2, *storage = (f"{s}.us-east-1.amazonaws.com" for s in ("ec2", "s3", "secretsmanager"))
        for each in granted:
            through = each["Condition"]["StringEquals"]["kms:ViaService"]
            assert through == ec2 or (through == storage and each["Action"] in STORAGE_KEY_ACTIONS)
