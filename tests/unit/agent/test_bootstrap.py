import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from agent import bootstrap
from control_plane.specs import render_specs
from tests.fleets import plan_of

ARCHIVES = render_specs(plan_of("alpha"), "012345678901")[0]["api"].agent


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


@pytest.mark.parametrize("python", ["cp311", "cp312", "cp313"])
def test_each_images_python_gets_every_library_and_no_other_pythons_build(monkeypatch, python):
    def libraries(keys):
        return [key.rpartition("/")[2].partition("-")[0] for key in keys]

    monkeypatch.setattr(bootstrap, "PYTHON", python)
    chosen = bootstrap.for_this_python(ARCHIVES)
    assert sorted(libraries(chosen)) == sorted(set(libraries(ARCHIVES)))
    assert all(f"-{python}-" in key or "-abi3-" in key for key in chosen if "linux" in key)


def test_another_python_is_named_with_the_images_that_work(monkeypatch):
    monkeypatch.setattr(bootstrap, "PYTHON", "cp310")
    with pytest.raises(SystemExit, match=r"use an image of Debian 13, Debian 12 or Ubuntu 24\.04"):
        bootstrap.for_this_python(ARCHIVES)
