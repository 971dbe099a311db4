"""The sandbox holds calls to the policies that the programs really write."""

import json
import urllib.request

import pytest
from botocore import UNSIGNED
from botocore.exceptions import ClientError

from benchmarks.loadtest.account import emulated_account
from control_plane.daemons import host_statements
from control_plane.policies import Policies, allow
from control_plane.specs import render_specs
from infra.keys.names import CLUSTER_KEYS
from infra.plan.names import ClusterNames
from infra.plan.roles import API, ETCD, NODE
from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.cloud.iam.gate import USED
from spokes.node_spec import node_specs
from spokes.nodes import node_statements
from tests.fleets import DEMO, plan_of
from tests.roles import as_host, clients, document
from tests.waiting import eventually

PLAN = plan_of("alpha", DEMO)


@pytest.fixture(scope="module")
def specs():
    return render_specs(PLAN, ACCOUNT_ID)[0]


@pytest.fixture
def policies(name):
    names = ClusterNames(name, "alpha", "us-east-1")
    return Policies(names=names, account=ACCOUNT_ID, partition="aws")


@pytest.fixture
def bucket(aws, policies):
    name = policies.names.bucket(ACCOUNT_ID)
    aws("s3").create_bucket(Bucket=name)
    for key in ("release/a b+c", "backups/1"):
        aws("s3").put_object(Bucket=name, Key=key, Body=b"x")
    return name


@pytest.fixture
def member(environment, name, policies, specs):
    statements = [
        *host_statements(PLAN, policies, ETCD, specs["etcd-0"]),
        *policies.bootstrap_markers("etcd"),
        *policies.attach_volume("etcd"),
    ]
    return as_host(environment, name, statements)


def test_a_member_reads_its_own_authority_and_no_other_key(aws, member, policies, refused):
    for key in CLUSTER_KEYS:
        secret = policies.names.secret_prefix + key
        aws("secretsmanager").create_secret(Name=secret, SecretString=key)
        if key == "etcd-ca":
            assert member("secretsmanager").get_secret_value(SecretId=secret)["SecretString"] == key
        else:
            with refused("AccessDeniedException"):
                member("secretsmanager").get_secret_value(SecretId=secret)


def test_a_node_reads_its_release_and_no_key_backup_or_other_clusters_object(
    aws, environment, name, policies, bucket, refused
):
    [spec] = node_specs(PLAN, "012345678901")[0].values()
    node = as_host(
        environment, name, host_statements(PLAN, policies, NODE, spec) + node_statements(policies)
    )
    assert node("s3").get_object(Bucket=bucket, Key="release/a b+c")["Body"].read() == b"x"
    betas = ClusterNames(name, "beta", "us-east-1").bucket(ACCOUNT_ID)
    aws("s3").create_bucket(Bucket=betas)
    aws("s3").put_object(Bucket=betas, Key="release/a")
    for where, key in ((bucket, "backups/1"), (betas, "release/a")):
        with refused("AccessDenied"):
            node("s3").get_object(Bucket=where, Key=key)
    for key in CLUSTER_KEYS:
        secret = policies.names.secret_prefix + key
        aws("secretsmanager").create_secret(Name=secret, SecretString=key)
        with refused("AccessDeniedException"):
            node("secretsmanager").get_secret_value(SecretId=secret)


def test_a_member_adds_a_marker_but_changes_or_copies_nothing(member, bucket, refused):
    s3, marker = member("s3"), {"Bucket": bucket, "Key": "stores/etcd/founded.json"}
    with refused("404"):
        s3.head_object(**marker)
    with refused("AccessDenied"):
        s3.copy_object(**marker, CopySource=f"{bucket}/backups/1", IfNoneMatch="*")
    s3.put_object(**marker, IfNoneMatch="*")
    for change in (s3.put_object, s3.delete_object, s3.create_multipart_upload):
        with refused("AccessDenied"):
            change(**marker)
    with refused("AccessDenied"):
        s3.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": marker["Key"]}]})


def test_only_who_may_list_learns_that_a_key_is_missing(
    environment, name, policies, bucket, refused
):
    s3 = as_host(environment, name, [allow("s3:GetObject", [f"{policies.bucket}/release/*"])])("s3")
    assert s3.get_object(Bucket=bucket, Key="release/a b+c")["Body"].read() == b"x"
    with refused("403"):
        s3.head_object(Bucket=bucket, Key="release/missing")


def test_a_member_attaches_only_its_stores_volumes(ec2, member, policies, vpc, run, refused):
    def tagged(kind, role):
        tags = [{"Key": k, "Value": v} for k, v in policies.names.tags(role, role).items()]
        return {"TagSpecifications": [{"ResourceType": kind, "Tags": tags}]}

    host = run(SubnetId=vpc.subnets[0], **tagged("instance", "etcd"))

    def attach(role):
        volume = ec2.create_volume(AvailabilityZone="us-east-1a", Size=1, **tagged("volume", role))
        member("ec2").attach_volume(VolumeId=volume["VolumeId"], InstanceId=host, Device="/dev/sdf")

    with refused("UnauthorizedOperation"):
        attach("events-etcd")
    attach("etcd")


def test_an_api_host_condemns_only_a_host_of_its_own_group(
    aws, environment, name, policies, specs, vpc, refused
):
    scaling, api = (
        aws("autoscaling"),
        as_host(environment, name, host_statements(PLAN, policies, API, specs["api"])),
    )
    image = {"ImageId": "ami-0123456789abcdef0", "InstanceType": "m7i.large"}
    aws("ec2").create_launch_template(LaunchTemplateName=name, LaunchTemplateData=image)

    def host_of(group):
        scaling.create_auto_scaling_group(
            AutoScalingGroupName=group,
            LaunchTemplate={"LaunchTemplateName": name, "Version": "1"},
            MinSize=1,
            MaxSize=1,
            VPCZoneIdentifier=vpc.subnets[0],
        )

        def hosts():
            found = api("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=[group])
            return found["AutoScalingGroups"][0]["Instances"]

        return eventually(hosts)[0]["InstanceId"]

    def condemn(host):
        api("autoscaling").set_instance_health(
            InstanceId=host, HealthStatus="Unhealthy", ShouldRespectGracePeriod=False
        )

    condemn(host_of(policies.names.group("api")))
    with refused("AccessDenied"):
        condemn(host_of(policies.names.pool_group("work")))
    with refused("ValidationError"):
        condemn("i-0123456789abcdef0")


def test_each_service_refuses_in_its_own_way(member, refused):
    with refused("AccessDenied"):
        member("autoscaling").describe_auto_scaling_groups()
    with refused("AuthorizationError"):
        member("sns").list_topics()


@pytest.mark.parametrize(
    ("keys", "codes"),
    [
        ({"key": "stranger"}, "InvalidAccessKeyId AuthFailure UnrecognizedClientException"),
        ({"secret": "wrong"}, "SignatureDoesNotMatch AuthFailure InvalidSignatureException"),
        ({"signature_version": UNSIGNED}, "AccessDenied" + " MissingAuthenticationToken" * 2),
    ],
)
def test_an_unknown_caller_gets_nothing(environment, bucket, refused, keys, codes):
    caller, (s3, ec2, secrets) = clients(environment, **keys), codes.split()
    with refused(s3):
        caller("s3").get_object(Bucket=bucket, Key="backups/1")
    with refused(ec2):
        caller("ec2").describe_vpcs()
    with refused(secrets):
        caller("secretsmanager").list_secrets()


def test_a_bucket_is_public_only_with_its_block_lifted(aws, environment, bucket, policies, refused):
    s3, anyone = aws("s3"), clients(environment, signature_version=UNSIGNED)("s3")
    public = document(allow("s3:GetObject", [f"{policies.bucket}/release/*"]) | {"Principal": "*"})

    def block(**settings):
        s3.put_public_access_block(Bucket=bucket, PublicAccessBlockConfiguration=settings)

    with refused("AccessDenied"):
        s3.put_bucket_policy(Bucket=bucket, Policy=public)
    block(BlockPublicPolicy=False)
    s3.put_bucket_policy(Bucket=bucket, Policy=public)
    assert anyone.get_object(Bucket=bucket, Key="release/a b+c")["Body"].read() == b"x"
    with refused("AccessDenied"):
        anyone.get_object(Bucket=bucket, Key="backups/1")
    block(RestrictPublicBuckets=True)
    with refused("AccessDenied"):
        anyone.get_object(Bucket=bucket, Key="release/a b+c")


def test_not_even_an_administrator_assumes_a_hosts_role(aws, member, name):
    arn = f"arn:aws:iam::{ACCOUNT_ID}:role/{name}"
    with pytest.raises(ClientError, match="no role trust policy allows"):
        aws("sts").assume_role(RoleArn=arn, RoleSessionName="i-2")


def test_a_denial_is_logged_and_what_was_allowed_is_listed(capfd):
    with emulated_account() as environment:
        ec2 = as_host(environment, "r", [allow("ec2:DescribeVpcs", ["*"])])("ec2")
        ec2.describe_vpcs()
        with pytest.raises(ClientError):
            ec2.describe_subnets()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        used = json.load(opener.open(environment["AWS_ENDPOINT_URL"] + USED))
    assert used[f"arn:aws:iam::{ACCOUNT_ID}:role/r"] == ["ec2:DescribeVpcs"]
    [line] = capfd.readouterr().err.splitlines()
    assert "assumed-role/r/i-1 is not authorized to perform: ec2:DescribeSubnets" in line


def test_a_roles_own_policies_have_one_limit_together(aws, environment, name, refused):
    half = allow("s3:GetObject", [f"arn:aws:s3:::{'b' * 5200}"])
    as_host(environment, name, [half])
    with refused("LimitExceeded"):
        aws("iam").put_role_policy(RoleName=name, PolicyName="more", PolicyDocument=document(half))
