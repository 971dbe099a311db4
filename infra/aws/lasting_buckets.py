"""The buckets of backups and of logs. They are no resources, so they outlive the stack."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from infra.aws.buckets import encryption, is_made, make_bucket
from infra.aws.failures import code_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

UNDO_DAYS = 7

_PRIVATE: Any = {
    "BlockPublicAcls": True,
    "BlockPublicPolicy": True,
    "IgnorePublicAcls": True,
    "RestrictPublicBuckets": True,
}
_UNDO = {
    "ID": "deleted",
    "Status": "Enabled",
    "Filter": {"Prefix": ""},
    "NoncurrentVersionExpiration": {"NoncurrentDays": UNDO_DAYS},
    "Expiration": {"ExpiredObjectDeleteMarker": True},
    "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
}


def create_backup_bucket(s3: S3Client, name: str, account: str, tags: dict[str, str]) -> None:
    # No rule ends a current backup: it would take the last ones of a cluster that is gone.
    _create(s3, name, account, tags, _expiry("uploads", "uploads/", UNDO_DAYS))


def keep_logs_bucket(
    s3: S3Client, name: str, account: str, tags: dict[str, str], days: int
) -> None:
    """Creates it, or brings its retention to `days`. Its owner's own rules stay."""
    ours = _expiry("logs.days", "v1/", days)
    if _create(s3, name, account, tags, ours):
        return
    bucket: dict[str, Any] = {"Bucket": name, "ExpectedBucketOwner": account}
    try:
        rules: Any = s3.get_bucket_lifecycle_configuration(**bucket)["Rules"]
    except ClientError as error:
        if code_of(error) != "NoSuchLifecycleConfiguration":
            raise
        rules = [_UNDO]
    if ours not in rules:
        rules = [*(rule for rule in rules if rule.get("ID") != ours["ID"]), ours]
        s3.put_bucket_lifecycle_configuration(**bucket, LifecycleConfiguration={"Rules": rules})


def _expiry(name: str, prefix: str, days: int) -> dict[str, Any]:
    matching = {"ID": name, "Status": "Enabled", "Filter": {"Prefix": prefix}}
    return matching | {"Expiration": {"Days": days}}


def _create(
    s3: S3Client, name: str, account: str, tags: dict[str, str], expiry: dict[str, Any]
) -> bool:
    """Once. Settings that its owner has changed since, such as replication, are left alone."""
    if is_made(s3, name, account):
        return False
    bucket: dict[str, Any] = {"Bucket": name, "ExpectedBucketOwner": account}
    lifecycle: Any = {"Rules": [_UNDO, expiry]}
    encrypted = encryption(None)
    make_bucket(
        s3,
        name,
        account,
        tags,
        lambda: s3.put_public_access_block(**bucket, PublicAccessBlockConfiguration=_PRIVATE),
        lambda: s3.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"}),
        lambda: s3.put_bucket_encryption(**bucket, ServerSideEncryptionConfiguration=encrypted),
        lambda: s3.put_bucket_lifecycle_configuration(**bucket, LifecycleConfiguration=lifecycle),
    )
    return True
