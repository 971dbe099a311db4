"""The bucket of etcd's backups. Like the keys, it is no resource, so it outlives the stack."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from infra.aws.buckets import is_made, make_bucket

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

UNDO_DAYS = 7

_PRIVATE: Any = {
    "BlockPublicAcls": True,
    "BlockPublicPolicy": True,
    "IgnorePublicAcls": True,
    "RestrictPublicBuckets": True,
}
_ENCRYPTED: Any = {"Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]}
# No rule ends a current backup: it would take the last ones of a cluster that is gone.
_EXPIRY: Any = {
    "Rules": [
        {
            "ID": "deleted",
            "Status": "Enabled",
            "Filter": {"Prefix": ""},
            "NoncurrentVersionExpiration": {"NoncurrentDays": UNDO_DAYS},
            "Expiration": {"ExpiredObjectDeleteMarker": True},
            "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1},
        },
        {
            "ID": "uploads",
            "Status": "Enabled",
            "Filter": {"Prefix": "uploads/"},
            "Expiration": {"Days": UNDO_DAYS},
        },
    ]
}


def create_backup_bucket(s3: S3Client, name: str, account: str, tags: dict[str, str]) -> None:
    """Once. Settings that its owner has changed since, such as replication, are left alone."""
    if is_made(s3, name, account):
        return
    bucket: dict[str, Any] = {"Bucket": name, "ExpectedBucketOwner": account}
    make_bucket(
        s3,
        name,
        account,
        tags,
        lambda: s3.put_public_access_block(**bucket, PublicAccessBlockConfiguration=_PRIVATE),
        lambda: s3.put_bucket_versioning(**bucket, VersioningConfiguration={"Status": "Enabled"}),
        lambda: s3.put_bucket_encryption(**bucket, ServerSideEncryptionConfiguration=_ENCRYPTED),
        lambda: s3.put_bucket_lifecycle_configuration(**bucket, LifecycleConfiguration=_EXPIRY),
    )
