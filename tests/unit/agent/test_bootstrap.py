import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from agent import bootstrap


@pytest.mark.parametrize(
    "url", ["https://b.s3.eu-west-1.amazonaws.com/release/a%2Bb.whl", "http://127.0.0.1:5000/b/k"]
)
def test_requests_are_signed_as_botocore_signs_them(url):
    request = AWSRequest("GET", url)
    S3SigV4Auth(Credentials("id", "secret", "token"), "s3", "eu-west-1").add_auth(request)
    credentials = {"AccessKeyId": "id", "SecretAccessKey": "secret", "Token": "token"}
    ours = bootstrap.signed_headers(url, "eu-west-1", credentials, request.headers["X-Amz-Date"])
    assert ours["authorization"] == request.headers["Authorization"]


def test_no_metadata_service_is_called_when_that_is_disabled(monkeypatch):
    monkeypatch.setattr(bootstrap, "read", lambda *arguments: pytest.fail("it was called"))
    with pytest.raises(SystemExit, match="AWS_EC2_METADATA_DISABLED"):
        bootstrap.metadata("instance-id")
