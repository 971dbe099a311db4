"""Making a bucket that is no Pulumi resource."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from infra.aws.ec2 import listed
from infra.aws.failures import code_of
from infra.plan.names import FLEET_TAG

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

ATTEMPTS = 8
# Objects are consistent at once, but a new bucket and each change to its settings take a moment.
_SETTLING = ("NoSuchBucket", "OperationAborted")


def is_made(s3: S3Client, name: str, account: str) -> bool:
    try:
        tags = s3.get_bucket_tagging(Bucket=name, ExpectedBucketOwner=account)["TagSet"]
    except ClientError as error:
        if code_of(error) not in ("NoSuchBucket", "NoSuchTagSet"):
            raise
        return False
    return any(tag["Key"] == FLEET_TAG for tag in tags)


def make_bucket(
    s3: S3Client, name: str, account: str, tags: dict[str, str], *steps: Callable[[], object]
) -> None:
    """The fleet's tag comes last, as the sign that all the steps are done."""
    region = s3.meta.region_name
    # An account may deny a bucket that is created without the company's tags.
    first = {key: value for key, value in tags.items() if key != FLEET_TAG}
    # S3 refuses to be told its default region.
    place: Any = {} if region == "us-east-1" else {"LocationConstraint": region}

    def create() -> None:
        with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=name, CreateBucketConfiguration=place | {"Tags": listed(first)})

    def tag() -> None:
        tagging: Any = {"TagSet": listed(tags)}
        s3.put_bucket_tagging(Bucket=name, ExpectedBucketOwner=account, Tagging=tagging)

    for step in (create, *steps, tag):
        _once_settled(step)


def encryption(kms_key: str | None) -> Any:
    """Without a bucket key, each read and write would be a call to KMS."""
    if not kms_key:
        return {"Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]}
    default = {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": kms_key}
    return {"Rules": [{"ApplyServerSideEncryptionByDefault": default, "BucketKeyEnabled": True}]}


def blocks_public_buckets(s3control: Any, account: str) -> bool:
    """Whether the account lets no bucket's policy serve the public."""
    try:
        answer = s3control.get_public_access_block(AccountId=account)
    except ClientError as error:
        if code_of(error) != "NoSuchPublicAccessBlockConfiguration":
            raise
        return False
    block = answer["PublicAccessBlockConfiguration"]
    return bool(block.get("BlockPublicPolicy") or block.get("RestrictPublicBuckets"))


def _once_settled(step: Callable[[], object]) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            step()
            return
        except ClientError as error:
            if code_of(error) not in _SETTLING or attempt == ATTEMPTS:
                raise
        time.sleep(attempt)
