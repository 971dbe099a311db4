import json
import urllib.error
import urllib.request
from datetime import UTC, datetime, timedelta

import boto3
import pytest
from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from sandbox.cloud.clients import ACCOUNT_ID, OPERATOR, OPERATOR_ARN, OPERATOR_SECRET

CALL = {"Action": "GetCallerIdentity", "Version": "2011-06-15"}
OPERATORS = Credentials(OPERATOR, OPERATOR_SECRET)
MISMATCH = (403, "SignatureDoesNotMatch")
UNKNOWN = (403, "InvalidClientTokenId")


@pytest.fixture(params=["header", "query"])
def sign(request, environment, monkeypatch):
    def signed(credentials=OPERATORS, service="sts", minutes_ago=0):
        then = datetime.now(UTC) - timedelta(minutes=minutes_ago)
        monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: then)
        url = environment["AWS_ENDPOINT_URL"] + "/"
        headers = {"Accept": "application/json", "X-Cluster": "alpha"}
        if request.param == "header":
            call, signer = AWSRequest("POST", url, headers, data=CALL), SigV4Auth
        else:
            call, signer = AWSRequest("GET", url, headers, params=CALL), SigV4QueryAuth
        signer(credentials, service, "us-east-1").add_auth(call)
        return call.prepare()

    return signed


def send(call):
    """The status, and the caller's ARN or the error's code."""
    body = call.body.encode() if call.body else None
    request = urllib.request.Request(call.url, body, dict(call.headers), method=call.method)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            result = json.load(answer)["GetCallerIdentityResponse"]["GetCallerIdentityResult"]
            return answer.status, result["Arn"]
    except urllib.error.HTTPError as error:
        with error:
            return error.code, json.load(error)["Error"]["Code"]


@pytest.fixture
def role(aws, name):
    trust = {"Effect": "Allow", "Principal": {"AWS": ACCOUNT_ID}, "Action": "sts:AssumeRole"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
    made = aws("iam").create_role(RoleName=name, Path="/people/", AssumeRolePolicyDocument=policy)
    return made["Role"]["Arn"]


@pytest.fixture
def session(aws, role):
    keys = aws("sts").assume_role(RoleArn=role, RoleSessionName="ada")["Credentials"]
    return Credentials(keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"])


def test_the_operator_is_an_iam_user(aws, sign):
    assert send(sign()) == (200, OPERATOR_ARN)
    user, caller = aws("iam").get_user(UserName=OPERATOR)["User"], aws("sts").get_caller_identity()
    assert (caller["Arn"], caller["UserId"]) == (user["Arn"], user["UserId"])


def test_a_session_is_named_without_its_roles_path_and_ends_with_the_role(aws, sign, session, name):
    assert send(sign(session)) == (200, f"arn:aws:sts::{ACCOUNT_ID}:assumed-role/{name}/ada")
    aws("iam").delete_role(RoleName=name)
    assert send(sign(session)) == UNKNOWN


def test_a_session_needs_its_own_token(sign, session):
    for token in (None, "another"):
        assert send(sign(Credentials(session.access_key, session.secret_key, token))) == UNKNOWN


def test_a_users_key_works_while_it_is_active(aws, sign, name):
    arn = aws("iam").create_user(UserName=name, Path="/people/")["User"]["Arn"]
    key = aws("iam").create_access_key(UserName=name)["AccessKey"]
    credentials = Credentials(key["AccessKeyId"], key["SecretAccessKey"])
    assert send(sign(credentials)) == (200, arn)
    aws("iam").update_access_key(UserName=name, AccessKeyId=key["AccessKeyId"], Status="Inactive")
    assert send(sign(credentials)) == UNKNOWN


def test_a_wrong_key_secret_or_scope_is_refused(sign):
    assert send(sign(Credentials("stranger", OPERATOR_SECRET))) == UNKNOWN
    assert send(sign(Credentials(OPERATOR, "wrong"))) == MISMATCH
    assert send(sign(service="ec2")) == MISMATCH


def test_a_request_that_was_changed_after_signing_is_refused(sign):
    swapped, dropped, extended = sign(), sign(), sign()
    swapped.headers["X-Cluster"] = "beta"
    del dropped.headers["X-Cluster"]
    if extended.body:
        extended.body = extended.body.replace("2011", "2012")
    else:
        extended.url += "&More=1"
    assert [send(call) for call in (swapped, dropped, extended)] == [MISMATCH] * 3


def test_a_signature_holds_for_a_quarter_of_an_hour_either_way(sign):
    statuses = [send(sign(minutes_ago=minutes))[0] for minutes in (-16, -14, 14, 16)]
    assert statuses == [403, 200, 200, 403]


def test_a_presigned_request_may_expire_sooner(environment, monkeypatch):
    then = datetime.now(UTC) - timedelta(minutes=2)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: then)
    url, headers = environment["AWS_ENDPOINT_URL"] + "/", {"Accept": "application/json"}
    call = AWSRequest("GET", url, headers, params=CALL)
    SigV4QueryAuth(OPERATORS, "sts", "us-east-1", expires=60).add_auth(call)
    assert send(call.prepare()) == MISMATCH


def test_a_missing_or_garbled_signature_is_refused(environment):
    url, headers = environment["AWS_ENDPOINT_URL"] + "/", {"Accept": "application/json"}
    call = AWSRequest("GET", url, headers, params=CALL).prepare()
    assert send(call) == (403, "MissingAuthenticationToken")
    call.headers["Authorization"] = "AWS4-HMAC-SHA256 Credential=nobody"
    assert send(call) == (400, "IncompleteSignature")


def test_an_sdk_understands_a_refusal(environment, refused):
    sts = boto3.client("sts", "us-east-1", endpoint_url=environment["AWS_ENDPOINT_URL"])
    with refused("InvalidClientTokenId"):
        sts.get_caller_identity()


def test_only_a_role_that_exists_is_assumed_and_only_for_its_time(aws, role, refused):
    with refused("AccessDenied"):
        aws("sts").assume_role(RoleArn=f"{role}-not", RoleSessionName="ada")
    with refused("ValidationError"):
        aws("sts").assume_role(RoleArn=role, RoleSessionName="ada", DurationSeconds=3601)
    with refused("ValidationError"):
        aws("sts").assume_role(RoleArn=role, RoleSessionName="ada/admin")


def test_a_session_expires():
    """In this process, since the shortest session outlasts any test."""
    from moto.iam.models import iam_backends
    from moto.sts.models import sts_backends

    from sandbox.cloud.iam.keys import identify
    from sandbox.cloud.iam.refusal import RefusedError

    role = iam_backends[ACCOUNT_ID]["aws"].create_role("brief", "{}", "/", None, "", [], "3600")
    made = sts_backends[ACCOUNT_ID]["aws"].assume_role("us-east-1", "ada", role.arn, "", 900, "")
    keys, now = (made.access_key_id, made.session_token), datetime.now(UTC)
    assert identify(*keys, now + timedelta(minutes=14))[1] == made.secret_access_key
    with pytest.raises(RefusedError) as caught:
        identify(*keys, now + timedelta(minutes=15))
    assert caught.value.code == "ExpiredToken"
