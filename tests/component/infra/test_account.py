"""The seam, against the emulated account."""

from dataclasses import replace
from ipaddress import IPv4Network

import pytest

from infra.aws.account import LiveAccount
from infra.aws.ec2 import listed
from infra.errors import KubespokeError
from infra.keys.keyring import Keyring, MissingKeyError
from infra.plan.company import CompanyRules
from infra.plan.names import MEMBER_TAG, HubNames
from kubespoke.operations.clients.hosts import hosts_by_id
from kubespoke.operations.etcd.instances import Instances
from kubespoke.operations.rollout.record import Records


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster()


def tagged(kind, **tags):
    listed = [{"Key": f"kubespoke:{key}", "Value": value} for key, value in tags.items()]
    return {"TagSpecifications": [{"ResourceType": kind, "Tags": listed}]}


def test_preparing_again_uploads_nothing_and_keeps_the_keys(account, cluster):
    names = cluster.plan.names
    before = account.keyring(names.secret_prefix).ca("kubernetes-ca")
    account.prepare(
        names, dict.fromkeys(cluster.objects, lambda: pytest.fail("it was read")), CompanyRules()
    )
    assert account.keyring(names.secret_prefix).ca("kubernetes-ca") == before


def test_logs_are_encrypted_and_expire_as_asked_beside_their_owners_rules(account, cluster):
    names, s3 = cluster.plan.names, account.session.client("s3")
    bucket = {"Bucket": names.logs_bucket(account.id)}

    def rules():
        return s3.get_bucket_lifecycle_configuration(**bucket)["Rules"]

    account.prepare_logs(names, 400, CompanyRules())
    assert s3.get_bucket_encryption(**bucket)["ServerSideEncryptionConfiguration"]["Rules"]
    assert s3.get_bucket_versioning(**bucket)["Status"] == "Enabled"
    theirs = rules()[-1] | {"ID": "theirs", "Filter": {"Prefix": "notes/"}}
    s3.put_bucket_lifecycle_configuration(
        **bucket, LifecycleConfiguration={"Rules": [*rules(), theirs]}
    )
    account.prepare_logs(names, 30, CompanyRules())
    days = {rule["ID"]: rule["Expiration"].get("Days") for rule in rules()}
    assert days == {"deleted": None, "theirs": 400, "logs.days": 30}


def test_the_bucket_holds_certificates_but_no_key(account, cluster):
    stored = account.session.client("s3").get_object(Bucket=cluster.bucket, Key="trust/etcd-ca.crt")
    assert stored["Body"].read().decode() == cluster.keyring.ca("etcd-ca").certificate


def test_the_second_of_two_writers_takes_the_firsts_key(account):
    first, second = account.keyring("race/"), account.keyring("race/")

    def beaten(secret_id):
        del second._read
        first.create_if_missing("etcd-ca", {"a": "b"})
        raise MissingKeyError

    second._read = beaten
    second.create_if_missing("etcd-ca", {"a": "b"})
    assert second.ca("etcd-ca") == first.ca("etcd-ca")


def test_a_new_key_is_known_without_reading_it_back(account):
    keyring = account.keyring("fresh/")
    keyring.create_if_missing("etcd-ca", {"a": "b"})
    keyring._read = lambda secret_id: pytest.fail("it was read back")
    assert keyring.ca("etcd-ca") == account.keyring("fresh/").ca("etcd-ca")


def test_a_key_that_is_being_deleted_is_never_made_anew(account):
    account.keyring("deleted/").create_if_missing("encryption", {"a": "b"})
    secrets = account.session.client("secretsmanager")
    secrets.delete_secret(SecretId="deleted/encryption")
    with pytest.raises(KubespokeError, match="restore-secret --secret-id deleted/encryption"):
        Keyring(secrets, "deleted/").create_if_missing("encryption", {"a": "b"})


def test_a_key_stored_in_format_1_still_opens(account):
    stored = '{"format": 1, "keys": [{"id": "1a", "secret": "c2VjcmV0", "certificate": ""}]}'
    account.session.client("secretsmanager").create_secret(
        Name="v1/encryption", SecretString=stored
    )
    [key] = account.keyring("v1/").keys("encryption")
    assert (key.id, key.secret) == ("1a", "c2VjcmV0")


def test_live_tags_cover_volumes_and_hosts_but_not_terminated_ones(account):
    ec2 = account.session.client("ec2")
    for cluster, member in (("c", "volume"), ("other", "elsewhere")):
        ec2.create_volume(
            AvailabilityZone="us-east-1a",
            Size=1,
            **tagged("volume", cluster=cluster, member=member),
        )
    ec2.create_volume(AvailabilityZone="us-east-1a", Size=1, **tagged("volume", cluster="c"))
    for member in ("host", "gone"):
        tags = tagged("instance", cluster="c", member=member)
        launched = ec2.run_instances(
            ImageId="ami-0123456789abcdef0", MinCount=1, MaxCount=1, **tags
        )
    ec2.terminate_instances(InstanceIds=[launched["Instances"][0]["InstanceId"]])
    live = account.live_tags("c", having="kubespoke:member")
    assert [tags["kubespoke:member"] for tags in live] == ["volume", "host"]
    assert account.live_tags("c", having="kubespoke:member", value="host") == live[1:]


def test_only_the_fleets_own_gateway_counts_as_its_hub(account):
    account.session.client("ec2").create_transit_gateway(**tagged("transit-gateway", fleet="ours"))
    assert (account.has_hub("ours"), account.has_hub("theirs")) == (True, False)


def test_only_the_fleets_clusters_cidrs_are_listed(account):
    ec2 = account.session.client("ec2")
    ec2.create_vpc(CidrBlock="10.70.0.0/16", **tagged("vpc", fleet="ranges", cluster="a"))
    ec2.create_vpc(CidrBlock="10.71.0.0/16", **tagged("vpc", fleet="others", cluster="b"))
    ec2.create_vpc(CidrBlock="10.0.0.0/20", **tagged("vpc", fleet="ranges"))
    assert account.cluster_cidrs("ranges") == [("a", IPv4Network("10.70.0.0/16"))]


def test_a_group_that_does_not_exist_has_no_instances(account):
    assert account.group_size("absent") == 0


def test_missing_credentials_get_a_plain_message(account, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(KubespokeError, match="no AWS credentials; set AWS_PROFILE"):
        LiveAccount.connect("us-east-1")


def test_an_image_of_another_region_is_named(account):
    ec2, image = account.session.client("ec2"), "ami-00000000000000bad"
    assert account.root_device(image) == "/dev/xvda"
    ec2.deregister_image(ImageId=image)
    with pytest.raises(KubespokeError, match=f"{image} is not in us-east-1"):
        account.root_device(image)


def test_more_hosts_are_looked_up_than_one_calls_filters_hold(account):
    tags = tagged("instance", fleet="many", cluster="many")
    [host] = account.session.client("ec2").run_instances(
        ImageId="ami-0123456789abcdef0", MinCount=1, MaxCount=1, **tags
    )["Instances"]
    ids = [*(f"i-{n:017}" for n in range(400)), host["InstanceId"]]
    assert [each.id for each in hosts_by_id(account, "many", ids)] == ids[-1:]


def test_what_commands_make_outside_pulumi_has_the_companys_tags(account, cluster):
    ec2, s3 = account.session.client("ec2"), account.session.client("s3")
    plan = replace(cluster.plan, rules=CompanyRules(tags={"CostCenter": "1"}))
    own = listed(plan.names.tags("etcd-0", "etcd") | {MEMBER_TAG: "etcd-0"})
    image = {"ImageId": "ami-0123456789abcdef0", "MinCount": 1, "MaxCount": 1}
    ec2.run_instances(**image, TagSpecifications=[{"ResourceType": "volume", "Tags": own}])
    made = Instances(account=account, plan=plan, fleet_file=cluster.fleet_file).snapshot("etcd-0")
    [snapshot] = ec2.describe_snapshots(SnapshotIds=made)["Snapshots"]
    hub = HubNames(plan.fleet, plan.region)
    Records(account, hub).make_room(plan.rules)
    for tags in (snapshot["Tags"], s3.get_bucket_tagging(Bucket=hub.bucket(account.id))["TagSet"]):
        assert {"Key": "CostCenter", "Value": "1"} in tags
