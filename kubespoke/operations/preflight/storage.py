"""Whether hosts will get their encrypted disks and their shared filesystems."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from infra.aws.account import LiveAccount
from infra.plan.cluster import ClusterPlan
from kubespoke.operations.preflight.findings import Finding, failed, passed
from kubespoke.operations.preflight.pools import vpc_ids

_SCALING_ROLE = "role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"
_OPERATIONS = (
    "Encrypt Decrypt ReEncryptFrom ReEncryptTo GenerateDataKey GenerateDataKeyWithoutPlaintext "
    "DescribeKey CreateGrant"
)


def check_disk_key(ec2: Any, kms: Any, account: LiveAccount, own: str | None) -> Iterator[Finding]:
    """No policy of ours can let Auto Scaling use a key, and without it each host ends at launch."""
    named = own or ec2.get_ebs_default_kms_key_id()["KmsKeyId"]
    key = None if named.endswith("alias/aws/ebs") else kms.describe_key(KeyId=named)["KeyMetadata"]
    if not key or key["KeyManager"] == "AWS":
        yield passed("disk key", "EBS encrypts with the key that AWS manages")
        return
    arn, role = key["Arn"], f"arn:{account.partition}:iam::{account.id}:{_SCALING_ROLE}"
    grants = kms.get_paginator("list_grants").paginate(KeyId=arn)
    if (
        role in grants.search("Grants[].GranteePrincipal")
        or role in kms.get_key_policy(KeyId=arn, PolicyName="default")["Policy"]
    ):
        yield passed("disk key", f"Auto Scaling may use {arn}")
    else:
        yield failed(
            "disk key",
            f"EBS encrypts with {arn}, whose policy and grants do not name Auto Scaling",
            f"aws kms create-grant --region {ec2.meta.region_name} --key-id {arn} "
            f"--grantee-principal {role} --operations {_OPERATIONS}",
        )


def check_log_key(kms: Any, key: str) -> Iterator[Finding]:
    """The hub's log group. CloudWatch Logs takes no grant."""
    service = f"logs.{kms.meta.region_name}.amazonaws.com"
    if service in kms.get_key_policy(KeyId=key, PolicyName="default")["Policy"]:
        yield passed("log key", f"CloudWatch Logs may use {key}")
    else:
        fix = f"let the principal {service} encrypt, decrypt and describe in the key's policy"
        yield failed("log key", f"the policy of {key} does not name CloudWatch Logs", fix)


def check_lustre(ec2: Any, fsx: Any, filesystem: str, plan: ClusterPlan) -> Iterator[Finding]:
    try:
        [found] = fsx.describe_file_systems(FileSystemIds=[filesystem])["FileSystems"]
    except fsx.exceptions.FileSystemNotFound:
        yield failed("filesystem", f"{filesystem} is not in {plan.region}", "check its DNS name")
        return
    if found.get("VpcId") in vpc_ids(ec2, plan):
        yield passed("filesystem", f"{filesystem} is in {plan.name}'s VPC")
    else:
        fix = "deploy without the mount, and create it with the stack's `lustre_security_group`"
        yield failed("filesystem", f"{filesystem} is not in {plan.name}'s VPC", fix)


def efs_users(clusters: Sequence[ClusterPlan]) -> dict[str, list[ClusterPlan]]:
    users = defaultdict(list)
    for plan in clusters:
        for filesystem in sorted({each for pool in plan.pools for each in pool.efs}):
            users[filesystem].append(plan)
    return users


def check_efs(
    ec2: Any, efs: Any, filesystem: str, users: Sequence[ClusterPlan]
) -> Iterator[Finding]:
    """A filesystem has mount targets in one VPC only, and the console makes some at once."""
    plan, *others = users
    if others:
        names = " and ".join(each.name for each in users)
        fix = "give each cluster its own, since EFS serves one VPC"
        yield failed("filesystem", f"{filesystem} is mounted by {names}", fix)
        return
    try:
        targets = efs.describe_mount_targets(FileSystemId=filesystem)["MountTargets"]
    except efs.exceptions.FileSystemNotFound:
        yield failed("filesystem", f"{filesystem} is not in {plan.region}", "check its id")
        return
    if vpcs := {each["VpcId"] for each in targets} - vpc_ids(ec2, plan):
        fix = f"delete them, since EFS serves one VPC, and {plan.name} makes its own"
        yield failed("filesystem", f"{filesystem} has mount targets in {min(vpcs)}", fix)
    else:
        yield passed("filesystem", f"{filesystem} can serve {plan.name}")
