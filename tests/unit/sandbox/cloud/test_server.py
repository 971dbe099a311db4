import http.client
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

from sandbox.cloud.clients import ACCOUNT_ID, OPERATOR, OPERATOR_SECRET
from sandbox.cloud.mending import mend


@pytest.fixture
def connection(environment):
    opened = http.client.HTTPConnection(
        urlsplit(environment["AWS_ENDPOINT_URL"]).netloc, timeout=30
    )
    yield opened
    opened.close()


def signed_for_s3(url):
    call = AWSRequest("GET", url, {"x-amz-account-id": ACCOUNT_ID})
    S3SigV4Auth(Credentials(OPERATOR, OPERATOR_SECRET), "s3", "us-east-1").add_auth(call)
    return dict(call.headers)


def test_an_operator_is_in_the_sandbox_account(aws):
    assert aws("sts").get_caller_identity()["Account"] == ACCOUNT_ID


def test_a_large_object_comes_back_whole_to_a_plain_http_client(aws, connection, name):
    body = bytes(range(256)) * 80_000
    aws("s3").create_bucket(Bucket=name)
    aws("s3").put_object(Bucket=name, Key="release/agent.zip", Body=body)
    path = f"/{name}/release/agent.zip"
    connection.request(
        "GET", path, headers=signed_for_s3(f"http://127.0.0.1:{connection.port}{path}")
    )
    assert connection.getresponse().read() == body


def test_tags_given_to_a_new_bucket_reach_s3_control_through_the_proxy(aws, connection, name):
    tags = [{"Key": "role", "Value": "release"}]
    aws("s3").create_bucket(Bucket=name, CreateBucketConfiguration={"Tags": tags})
    assert aws("s3").get_bucket_tagging(Bucket=name)["TagSet"] == tags
    url = f"http://{ACCOUNT_ID}.127.0.0.1:{connection.port}/v20180820/tags/arn:aws:s3:::{name}"
    connection.request("GET", url, headers=signed_for_s3(url))
    assert b"<Value>release</Value>" in connection.getresponse().read()


def test_the_proxy_opens_no_tunnel(connection):
    connection.request("CONNECT", f"127.0.0.1:{connection.port}")
    assert connection.getresponse().status == 403


def test_a_stalled_upload_holds_up_nobody_else(aws, connection):
    connection.request("PUT", "/bucket/key", b"half", {"Content-Length": "8"})
    assert aws("sts").get_caller_identity()["Account"] == ACCOUNT_ID


def test_a_client_that_asks_is_told_to_send_its_body(connection):
    headers = {"Content-Length": "8", "Expect": "100-continue"}
    connection.request("PUT", "/bucket/key", headers=headers)
    assert connection.sock.recv(1024).startswith(b"HTTP/1.1 100 Continue")


def test_a_short_answer_comes_in_one_piece(connection):
    connection.request("GET", "/?Action=GetCallerIdentity")
    assert connection.sock.recv(4096).endswith(b"</ErrorResponse>")


def test_one_of_many_conditional_writers_wins(aws, name):
    s3 = aws("s3")
    s3.create_bucket(Bucket=name)

    def write(writer):
        try:
            s3.put_object(Bucket=name, Key="founded", Body=str(writer), IfNoneMatch="*")
        except ClientError as error:
            return error.response["ResponseMetadata"]["HTTPStatusCode"]
        return 200

    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(write, range(8)))
    assert sorted(statuses) == [200] + [412] * 7
    assert int(s3.get_object(Bucket=name, Key="founded")["Body"].read()) == statuses.index(200)


def test_a_secret_is_created_twice_only_with_the_same_token_and_value(aws, name, refused):
    create = aws("secretsmanager").create_secret
    request = {"Name": name, "ClientRequestToken": "a" * 32, "SecretString": "first"}
    assert create(**request)["ARN"] == create(**request)["ARN"]
    for change in ({"SecretString": "second"}, {"ClientRequestToken": "b" * 32}):
        with refused("ResourceExistsException"):
            create(**request | change)


def test_a_call_that_moto_lacks_is_refused_by_name(ec2):
    with pytest.raises(ClientError, match=r"InvalidAction.*describe_coip_pools") as caught:
        ec2.describe_coip_pools()
    assert caught.value.response["ResponseMetadata"]["HTTPStatusCode"] == 400


def test_a_mend_of_something_that_is_not_there_fails_at_once():
    with pytest.raises(AttributeError, match="renamed"):
        mend(type("Backend", (), {}), "renamed")(lambda original, backend: None)


def test_an_address_without_a_port_is_bad_input():
    command = [sys.executable, "-m", "sandbox.cloud", "--listen", "127.0.0.1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert "give an address and a port" in result.stderr
