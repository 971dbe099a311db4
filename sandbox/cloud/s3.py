"""S3."""

import json
from typing import Any
from xml.etree import ElementTree

from moto.iam.access_control import PermissionResult
from moto.s3.exceptions import S3ClientError
from moto.s3.models import FakeBucket, PublicAccessBlock, S3Backend, s3_backends
from moto.s3.responses import S3Response
from moto.s3control.models import s3control_backends

from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.cloud.iam.conditions import listed
from sandbox.cloud.iam.policy import Statement, statements
from sandbox.cloud.mending import Original, mend


@mend(S3Response, "_bucket_response_put")
def create_bucket(original: Original, call: Any, request: Any, name: str, *args: Any) -> Any:
    """CreateBucket takes the new bucket's tags."""
    s3: S3Backend = call.backend
    is_new = name not in s3.buckets
    response = original(call, request, name, *args)
    if is_new and name in s3.buckets and call.body:
        tags = ElementTree.fromstring(call.body).iterfind("{*}Tags/{*}Tag")
        s3.put_bucket_tagging(
            name, {tag.findtext("{*}Key", ""): tag.findtext("{*}Value", "") for tag in tags}
        )
    return response


@mend(FakeBucket, "__init__")
def block_public_access(original: Original, bucket: Any, *args: Any, **options: Any) -> None:
    """A new bucket has all four blocks on."""
    original(bucket, *args, **options)
    bucket.public_access_block = PublicAccessBlock(True, True, True, True)


@mend(S3Backend)
def put_bucket_policy(original: Original, s3: Any, name: str, policy: bytes) -> None:
    public = any(map(_is_public, statements(policy.decode())))
    if public and _blocks(s3.get_bucket(name), "block_public_policy"):
        raise S3ClientError("AccessDenied", "The BlockPublicPolicy setting blocks this policy")
    original(s3, name, policy)


@mend(FakeBucket)
def get_permission(_: Original, *__: Any) -> Any:
    """The gate has judged the call already, and moto would misread the policy's conditions."""
    return PermissionResult.PERMITTED


def find_bucket(name: str) -> Any:
    return s3_backends[ACCOUNT_ID]["aws"].buckets.get(name)


def policy_in_force(name: str) -> str | None:
    if not (bucket := find_bucket(name)) or not bucket.policy:
        return None
    policy: str = bucket.policy.decode()
    if _blocks(bucket, "restrict_public_buckets"):
        return json.dumps({"Statement": [s for s in statements(policy) if not _is_public(s)]})
    return policy


def _is_public(statement: Statement) -> bool:
    """S3 lets some conditions make such a grant private. Here none does."""
    named = statement.get("Principal", {})
    return statement["Effect"] == "Allow" and (named == "*" or "*" in listed(named.get("AWS")))


def _blocks(bucket: Any, setting: str) -> bool:
    blocks = bucket.public_access_block, s3control_backends[ACCOUNT_ID]["aws"].public_access_block
    return any(block and getattr(block, setting) for block in blocks)
