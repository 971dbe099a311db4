"""The permissions that a call to S3 takes. Its operation shows only in its method and its query."""

from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote
from xml.etree import ElementTree

from werkzeug import Request

from sandbox.cloud.iam.conditions import Context
from sandbox.cloud.iam.policy import UNKNOWN, Need
from sandbox.cloud.s3 import find_bucket, policy_in_force

_OBJECT = {
    "GET": "GetObject",
    "GET versionId": "GetObjectVersion",
    "GET tagging": "GetObjectTagging",
    "GET uploadId": "ListMultipartUploadParts",
    "PUT": "PutObject",
    "PUT tagging": "PutObjectTagging",
    "PUT uploadId": "PutObject",
    "POST uploads": "PutObject",
    "POST uploadId": "PutObject",
    "DELETE": "DeleteObject",
    "DELETE versionId": "DeleteObjectVersion",
    "DELETE uploadId": "AbortMultipartUpload",
}
_SETTINGS = {
    "accelerate": "AccelerateConfiguration",
    "acl": "BucketAcl",
    "cors": "BucketCORS",
    "encryption": "EncryptionConfiguration",
    "lifecycle": "LifecycleConfiguration",
    "location": "BucketLocation",
    "logging": "BucketLogging",
    "object-lock": "BucketObjectLockConfiguration",
    "ownershipControls": "BucketOwnershipControls",
    "policy": "BucketPolicy",
    "publicAccessBlock": "BucketPublicAccessBlock",
    "replication": "ReplicationConfiguration",
    "requestPayment": "BucketRequestPayment",
    "tagging": "BucketTagging",
    "versioning": "BucketVersioning",
    "website": "BucketWebsite",
}
_BUCKET = {
    **{f"GET {query}": f"Get{name}" for query, name in _SETTINGS.items()},
    **{
        f"{m} {query}": f"Put{name}" for query, name in _SETTINGS.items() for m in ("PUT", "DELETE")
    },
    "GET": "ListBucket",
    "GET uploads": "ListBucketMultipartUploads",
    "GET versions": "ListBucketVersions",
    "PUT": "CreateBucket",
    "DELETE": "DeleteBucket",
    "DELETE policy": "DeleteBucketPolicy",
    "DELETE website": "DeleteBucketWebsite",
}
_TAGS = {"GET": "ListTagsForResource", "POST": "TagResource", "DELETE": "UntagResource"}
_CONTROL = "/v20180820/"

# Arguments, which do not make a call another operation.
_BEGINNINGS = ("X-Amz-", "x-id", "response-", "max-", "partNumber", "list-type", "encoding-type")
_ENDINGS = ("prefix", "delimiter", "marker", "continuation-token", "start-after", "fetch-owner")
_HEADERS = ("if-match", "if-none-match", "x-amz-acl", "x-amz-server-side-encryption")


def s3_needs(request: Request) -> Iterator[Need]:
    method = "GET" if request.method == "HEAD" else request.method
    if request.path.startswith(_CONTROL):
        yield _control(method, request.path.removeprefix(_CONTROL))
        return
    bucket, _, key = request.path[1:].partition("/")
    queries = (q for q in request.args if not (q.startswith(_BEGINNINGS) or q.endswith(_ENDINGS)))
    shape = " ".join([method, *sorted(queries)])
    context = {f"s3:{name}": request.headers.get(name) for name in _HEADERS}
    context |= {f"s3:{name}": request.args.get(name) for name in ("prefix", "delimiter")}

    if not bucket:
        yield Need(f"s3:{'ListAllMyBuckets' if shape == 'GET' else UNKNOWN}")
    elif key:
        yield object_need(_OBJECT.get(shape, UNKNOWN), bucket, key, context)
        if source := request.headers.get("x-amz-copy-source"):
            yield object_need("GetObject", *unquote(source).lstrip("/").partition("/")[::2], {})
        if "x-amz-tagging" in request.headers:
            yield object_need("PutObjectTagging", bucket, key, context)
        # Only who may list the bucket learns that a key is not there.
        if shape == "GET" and (found := find_bucket(bucket)) and key not in found.keys:
            yield object_need("ListBucket", bucket, "", context)
    elif shape == "POST delete":
        yield from _deletions(bucket, request.get_data())
    else:
        yield object_need(_BUCKET.get(shape, UNKNOWN), bucket, "", context)


def object_need(action: str, bucket: str, key: str, context: Context) -> Need:
    """With no key, it is the bucket itself."""
    arn = f"arn:aws:s3:::{bucket}/{key}" if key else f"arn:aws:s3:::{bucket}"
    return Need(f"s3:{action}", arn, context, policy_in_force(bucket))


def _deletions(bucket: str, body: bytes) -> Iterator[Need]:
    with suppress(ElementTree.ParseError):  # moto refuses it
        for each in ElementTree.fromstring(body).iterfind("{*}Object"):
            action = "DeleteObjectVersion" if each.findtext("{*}VersionId") else "DeleteObject"
            yield object_need(action, bucket, each.findtext("{*}Key", ""), {})


def _control(method: str, path: str) -> Need:
    if path.startswith("tags/"):
        return Need(f"s3:{_TAGS.get(method, UNKNOWN)}", path.removeprefix("tags/"))
    if path == "configuration/publicAccessBlock":
        return Need(f"s3:{'Get' if method == 'GET' else 'Put'}AccountPublicAccessBlock")
    return Need(f"s3:{UNKNOWN}", UNKNOWN)
