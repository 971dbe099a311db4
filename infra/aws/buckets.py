"""Making a bucket that is no Pulumi resource."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from infra.aws.failures import code_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

ATTEMPTS = 8
# Objects are consistent at once, but a new bucket and each change to its settings take a moment.
_SETTLING = ("NoSuchBucket", "OperationAborted")


def is_made(s3: S3Client, name: str, account: str) -> bool:
    try:
        s3.get_bucket_tagging(Bucket=name, ExpectedBucketOwner=account)
    except ClientError as error:
        if code_of(error) not in ("NoSuchBucket", "NoSuchTagSet"):
            raise
        return False
    return True


def make_bucket(
    s3: S3Client, name: str, account: str, tags: dict[str, str], *steps: Callable[[], object]
) -> None:
    """Its tags come last, as the sign that all the steps are done."""
    region = s3.meta.region_name
    # S3 refuses to be told its default region.
    place: dict[str, Any] = {"CreateBucketConfiguration": {"LocationConstraint": region}}
    listed: Any = [{"Key": key, "Value": value} for key, value in tags.items()]

    def create() -> None:
        with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
            s3.create_bucket(Bucket=name, **({} if region == "us-east-1" else place))

    def tag() -> None:
        s3.put_bucket_tagging(Bucket=name, ExpectedBucketOwner=account, Tagging={"TagSet": listed})

    for step in (create, *steps, tag):
        _once_settled(step)


def _once_settled(step: Callable[[], object]) -> None:
    for attempt in range(1, ATTEMPTS + 1):
        try:
            step()
            return
        except ClientError as error:
            if code_of(error) not in _SETTLING or attempt == ATTEMPTS:
                raise
        time.sleep(attempt)
