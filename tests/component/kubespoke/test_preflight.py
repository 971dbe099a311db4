"""`preflight`, `init` and the `account` key, against an emulated account of their own."""

import json
import os
import re
from unittest import mock

import pytest
import typer
from typer.testing import CliRunner

from benchmarks.loadtest.account import emulated_account
from control_plane.policies import allow
from infra.aws.images import DEBIAN_IMAGE
from infra.errors import BadInputError, KubespokeError
from infra.fleet import load_fleet
from infra.plan import pool
from infra.release import upstream
from infra.release.oidc import OidcIssuer
from kubespoke.cli.preflight import preflight
from kubespoke.operations.init import init_project
from sandbox.cloud.clients import ACCOUNT_ID
from tests.component.people import assume, sign_in
from tests.fleets import DEMO, LARGE, edited, plan_of
from tests.mirror import serving
from tests.roles import document

POOL = "clusters.beta.pools.work"


@pytest.fixture(scope="module")
def emulator():
    """Since quotas count what others have left in the account."""
    with emulated_account() as environment:
        yield environment


def run(fleet, *options):
    app = typer.Typer()
    app.command()(preflight)
    return CliRunner().invoke(app, ["-f", str(fleet), *options], catch_exceptions=False)


def found(fleet, result="failed"):
    """The checks with that result, by kind."""
    ran = run(fleet, "--json")
    report, kinds = json.loads(ran.stdout), {}
    assert ran.exit_code == (0 if report["ok"] else 1)
    for each in report["checks"]:
        if each["result"] == result:
            kinds.setdefault(each["check"], []).append(f"{each['message']}; {each['fix']}")
    return kinds


def test_7500_nodes_need_these_quotas_raised_and_then_pass(account):
    text = run(LARGE).stdout
    requests = re.findall(r"--service-code (\S+) --quota-code (\S+) --desired-value (\d+)", text)
    wanted = {code: int(value) for _, code, value in requests}
    assert wanted.pop("L-BB24F6E5") > 34 * (4900 + 2570)  # each EFA interface counts
    assert wanted.keys() == {"L-1216C47A", "L-417A185B", "L-DF5E4CA3", "L-7A658B76", "L-0263D0A3"}
    assert wanted["L-417A185B"] == 192 * (46 + 2480 + 4900 + 2570)
    assert wanted["L-DF5E4CA3"] > 20 + 2480 + 2570
    assert text.endswith(" ok, 6 failed, 0 not run\n")

    request = account.session.client("service-quotas").request_service_quota_increase
    for service, code, value in requests:
        request(ServiceCode=service, QuotaCode=code, DesiredValue=int(value))
    assert run(LARGE).exit_code == 0


@pytest.mark.parametrize(
    ("edits", "check", "said"),
    [
        ({"zones": ["us-east-1a", "us-east-1b", "us-east-1h"]}, "zone", "us-east-1h is not"),
        ({f"{POOL}.instance_type": "m99.large"}, "instance type", "does not exist in us-east-1"),
        ({"zones": ["us-east-1a", "us-east-1b", "us-east-1e"]}, "instance type", "in us-east-1e"),
        ({f"{POOL}.spot": True}, "quota", "L-34B43A08: 16 vCPUs of spot standard"),
        (
            {"zones": [f"us-east-1{letter}" for letter in "abcdf"], "clusters.beta.nat": None},
            "quota",
            "L-0263D0A3: 10 Elastic IPs",
        ),
    ],
)
def test_what_aws_would_refuse_is_named(account, tmp_path, edits, check, said):
    assert said in "\n".join(found(edited(tmp_path, edits))[check])


def test_an_image_that_is_gone_is_named(account, tmp_path):
    ec2, image = account.session.client("ec2"), "ami-00000000000000bad"
    ec2.describe_images(ImageIds=[image])
    ec2.deregister_image(ImageId=image)
    [finding] = found(edited(tmp_path, {f"{POOL}.image": image}))["image"]
    assert finding.startswith(f"{image}, of beta, is not available in us-east-1")


def test_a_version_that_is_not_published_is_refused_with_some_that_are(account, tmp_path):
    with serving() as mirror:
        mirror.publish(upstream.etcd_binaries(upstream.ETCD_VERSION), lambda _: b"etcd")
        edits = {"binaries": "upstream", "kubernetes": "1.37.99", "download_mirror": mirror.url}
        fleet = edited(tmp_path, {f"clusters.beta.{key}": value for key, value in edits.items()})
        [finding] = found(fleet)["release"]
    assert re.match(r"Kubernetes 1.37.99, of beta: .* is not published there .* 1.37.3", finding)


def test_a_customers_key_for_disks_needs_the_grant_that_is_printed(account, tmp_path):
    ec2, kms = (account.session.client(each, "eu-west-2") for each in ("ec2", "kms"))
    ec2.modify_ebs_default_kms_key_id(KmsKeyId=kms.create_key()["KeyMetadata"]["Arn"])
    (fleet := tmp_path / "fleet.yaml").write_text(
        DEMO.read_text().replace("us-east-1", "eu-west-2")
    )
    [finding] = found(fleet)["disk key"]
    key, role, operations = re.search(r"-id (\S+) \S+ (\S+) --operations (.*)", finding).groups()
    kms.create_grant(KeyId=key, GranteePrincipal=role, Operations=operations.split())
    assert "disk key" in found(fleet, "ok")


def test_a_filesystem_must_exist_and_serve_no_other_vpc(account, tmp_path):
    ec2, efs = account.session.client("ec2"), account.session.client("efs")
    filesystem = efs.create_file_system()["FileSystemId"]

    def mounting(source, *clusters):
        mounts = {f"clusters.{name}.pools.work.mounts": {"/mnt/a": source} for name in clusters}
        return edited(tmp_path, mounts)

    assert "filesystem" in found(mounting(filesystem, "beta"), "ok")
    assert "is not in us-east-1" in found(mounting("fs-00000000", "beta"))["filesystem"][0]
    assert "by alpha and beta" in found(mounting(filesystem, "alpha", "beta"))["filesystem"][0]
    subnet = ec2.describe_subnets()["Subnets"][0]
    efs.create_mount_target(FileSystemId=filesystem, SubnetId=subnet["SubnetId"])
    assert subnet["VpcId"] in found(mounting(filesystem, "beta"))["filesystem"][0]


def test_only_anothers_attachment_overlaps_and_only_anothers_vpc_adds_to_the_count(
    account, tmp_path
):
    ec2 = account.session.client("ec2")

    def tagged(kind, **tags):
        listed = [{"Key": f"kubespoke:{key}", "Value": value} for key, value in tags.items()]
        return {"TagSpecifications": [{"ResourceType": kind, "Tags": listed}]}

    hub = ec2.create_transit_gateway(**tagged("transit-gateway", fleet="busy"))["TransitGateway"]
    for cidr, fleet in (("10.64.0.0/16", "busy"), ("10.65.8.0/24", "other")):
        tags = {"fleet": fleet, "cluster": "alpha"}
        vpc = ec2.create_vpc(CidrBlock=cidr, **tagged("vpc", **tags))["Vpc"]["VpcId"]
        ec2.create_transit_gateway_vpc_attachment(
            TransitGatewayId=hub["TransitGatewayId"],
            VpcId=vpc,
            SubnetIds=[ec2.create_subnet(VpcId=vpc, CidrBlock=cidr)["Subnet"]["SubnetId"]],
            **tagged("transit-gateway-attachment", **tags),
        )
    fleet = edited(tmp_path, {"name": "busy"})
    [finding] = found(fleet)["overlap"]
    assert finding.startswith("clusters.beta.cidr (10.65.0.0/16) overlaps 10.65.8.0/24 of tgw-att")
    assert "3 VPCs beside 2 of others" in run(fleet).stdout  # with the default VPC


def test_pod_roles_take_cloudfront_where_no_bucket_may_be_public(account, tmp_path):
    fleet = edited(tmp_path, {"clusters.beta.pod_roles": {"ml/a": {"read": ["s3://data"]}}})
    assert "a bucket may show" in found(fleet, "ok")["pod roles"][0]
    account.session.client("s3control").put_public_access_block(
        AccountId=ACCOUNT_ID, PublicAccessBlockConfiguration={"BlockPublicPolicy": True}
    )
    assert "CloudFront will show" in found(fleet, "ok")["pod roles"][0]
    issuer = OidcIssuer(plan_of("beta", fleet).names, ACCOUNT_ID)
    account.session.client("iam").create_open_id_connect_provider(Url=issuer.url)
    assert "which the account now blocks" in found(fleet)["pod roles"][0]


def test_a_type_that_is_newer_than_the_table_is_settled_here(account, monkeypatch, tmp_path):
    monkeypatch.setattr(pool, "look_up", lambda _: None)
    fleet = edited(
        tmp_path, {f"{POOL}.prefixes": 15, f"{POOL}.max": 1, f"{POOL}.efa_interfaces": 1}
    )
    prefixes, efa = found(fleet)["instance type"]
    assert "set `prefixes` to at most 14" in prefixes
    assert "has 0 EFA interfaces" in efa


def test_a_pools_security_group_must_be_in_its_clusters_vpc(account, tmp_path):
    fleet = edited(tmp_path, {f"{POOL}.security_groups": ["sg-0123456789abcdef0"]})
    assert "is not in its VPC" in found(fleet)["security group"][0]


def test_a_check_that_is_denied_is_not_run_and_the_printed_policy_runs_all(
    account, monkeypatch, tmp_path
):
    iam = account.session.client("iam")

    def grant(policy):
        iam.put_role_policy(RoleName="Limited", PolicyName="p", PolicyDocument=policy)

    sign_in(monkeypatch, tmp_path, assume(account, "Limited", "ada"))
    grant(document(allow("ec2:DescribeAvailabilityZones", ["*"])))
    assert found(DEMO, "not run").keys() == {
        "image",
        "instance type",
        "quota",
        "overlap",
        "disk key",
    }
    assert found(DEMO) == {}
    assert run(DEMO).exit_code == 1
    grant(run(DEMO, "--policy").stdout)
    assert found(DEMO, "not run") == {}


def test_another_account_or_no_credentials_stop_it(account, monkeypatch, tmp_path):
    fleet = edited(tmp_path, {"account": "0000-1111-2222"})
    with pytest.raises(BadInputError, match=f"for account {ACCOUNT_ID}, but .* is 000011112222"):
        run(fleet)
    monkeypatch.setenv("KUBESPOKE_ACCOUNT", ACCOUNT_ID)
    assert "account" in found(fleet, "ok")
    sign_in(monkeypatch, tmp_path, None)
    with pytest.raises(KubespokeError, match="no AWS credentials"):
        run(fleet)


def test_init_pins_the_account_and_debians_image_in_the_callers_region(account, tmp_path):
    with mock.patch.dict(os.environ, AWS_DEFAULT_REGION="eu-west-1"):
        init_project(tmp_path)
    fleet = load_fleet(tmp_path / "fleet.yaml")
    debian = account.session.client("ssm").get_parameter(Name=DEBIAN_IMAGE)["Parameter"]["Value"]
    assert (fleet.account, fleet.clusters["alpha"].image) == (ACCOUNT_ID, debian)
    assert fleet.zones == ("eu-west-1a", "eu-west-1b", "eu-west-1c")
