"""Brings what exists outside Pulumi's state in line with the company's rules.

It adds tags and changes their values. One that has left the fleet file stays, since nothing tells
it from a tag that someone else set.
"""

from collections.abc import Mapping
from typing import Any

from infra.aws.buckets import encryption
from infra.aws.ec2 import by_key, listed, tagged
from infra.plan.cluster import ClusterPlan
from infra.plan.company import CompanyRules
from infra.plan.names import POOL_TAG

_INSTANCES_PER_CALL = 20  # each has up to 35 parts, and EC2 takes 1,000 ids


def conform_bucket(s3: Any, name: str, account: str, rules: CompanyRules) -> None:
    bucket = {"Bucket": name, "ExpectedBucketOwner": account}
    if rules.tags:
        tags = by_key(s3.get_bucket_tagging(**bucket)["TagSet"])
        if _lacks(tags, rules.tags):
            s3.put_bucket_tagging(**bucket, Tagging={"TagSet": listed({**tags, **rules.tags})})
    if rules.kms_key:
        wanted = encryption(rules.kms_key)
        s3.put_bucket_encryption(**bucket, ServerSideEncryptionConfiguration=wanted)


def conform_secret(secrets: Any, name: str, rules: CompanyRules) -> None:
    if not (rules.tags or rules.kms_key):
        return
    secret = secrets.describe_secret(SecretId=name)
    if _lacks(by_key(secret.get("Tags", ())), rules.tags):
        secrets.tag_resource(SecretId=name, Tags=listed(rules.tags))
    if rules.kms_key not in (None, secret.get("KmsKeyId")):
        secrets.update_secret(SecretId=name, KmsKeyId=rules.kms_key)


def conform_instances(ec2: Any, plan: ClusterPlan) -> None:
    """With their volumes and interfaces. A launch template tags only what is launched later."""
    wanted = {pool.name: {**plan.rules.tags, **pool.tags} for pool in plan.pools}
    if not (plan.rules.tags or any(wanted.values())):
        return
    behind: dict[str, list[Any]] = {}
    for instance in tagged(ec2, "instance", plan.names.own_tags):
        pool = instance["Tags"].get(POOL_TAG, "")
        leaving = instance["State"]["Name"] == "shutting-down"
        if not leaving and _lacks(instance["Tags"], wanted.get(pool, plan.rules.tags)):
            behind.setdefault(pool, []).append(instance)
    for pool, instances in behind.items():
        for start in range(0, len(instances), _INSTANCES_PER_CALL):
            batch = instances[start : start + _INSTANCES_PER_CALL]
            ids = [id_ for instance in batch for id_ in _parts(instance)]
            ec2.create_tags(Resources=ids, Tags=listed(wanted.get(pool, plan.rules.tags)))


def _parts(instance: Mapping[str, Any]) -> list[str]:
    volumes = (each["Ebs"]["VolumeId"] for each in instance["BlockDeviceMappings"])
    interfaces = (each["NetworkInterfaceId"] for each in instance["NetworkInterfaces"])
    return [*volumes, *interfaces, instance["Id"]]


def _lacks(tags: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    return not wanted.items() <= tags.items()
