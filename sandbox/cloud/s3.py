"""S3."""

from typing import Any
from xml.etree import ElementTree

from moto.s3.models import S3Backend
from moto.s3.responses import S3Response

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
