import boto3
import pytest
from botocore.exceptions import ClientError
from botocore.stub import Stubber

from infra.aws import buckets
from infra.vpn.record import Record


@pytest.fixture
def s3(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    with Stubber(boto3.client("s3", "eu-west-1")) as stub:
        yield stub
        stub.assert_no_pending_responses()


def test_a_new_bucket_is_waited_for_and_its_record_is_written_before_versioning(s3):
    s3.add_response("create_bucket", {})
    s3.add_client_error("put_object", "NoSuchBucket")
    s3.add_response("put_object", {})
    s3.add_response("put_bucket_versioning", {})
    s3.add_client_error("put_bucket_tagging", "OperationAborted")
    s3.add_response("put_bucket_tagging", {})
    Record(s3.client, "bucket", "012345678901").create({"a": "b"})


@pytest.mark.parametrize(
    ("code", "tries"), [("OperationAborted", buckets.ATTEMPTS), ("BucketAlreadyExists", 1)]
)
def test_what_does_not_pass_is_raised(s3, code, tries):
    for _ in range(tries):
        s3.add_client_error("create_bucket", code)
    with pytest.raises(ClientError, match=code):
        buckets.make_bucket(s3.client, "bucket", "012345678901", {})
