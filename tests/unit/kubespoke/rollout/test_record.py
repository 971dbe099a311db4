import io
import json
from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import ANY, Stubber

from infra.errors import KubespokeError
from infra.plan.names import HubNames
from kubespoke.operations.rollout.record import Record, Records

NAMES = HubNames("demo", "us-east-1")
PLACE = {"Bucket": ANY, "ExpectedBucketOwner": "012345678901", "Key": "rollouts/beta.json"}
SETTINGS = {"cluster": "a", "addons": "b", "kubernetes": "1.34.3", "etcd": "3.5.16"}
FORMAT_1 = {
    "format": 1,
    "good": SETTINGS,
    "attempt": {"settings": SETTINGS | {"cluster": "c"}, "alerts": ["ApiDown"]},
    "updating": ["beta"],
}


@pytest.fixture
def s3():
    with Stubber(boto3.client("s3", "us-east-1")) as stubber:
        yield stubber
        stubber.assert_no_pending_responses()


def records(s3, content=None):
    if content is not None:
        s3.add_response("get_object", {"Body": io.BytesIO(content.encode())}, PLACE)
    session = SimpleNamespace(client=lambda *_, **__: s3.client)
    return Records(SimpleNamespace(session=session, id="012345678901"), NAMES)


def test_a_record_in_format_1_is_read_and_written_the_same(s3):
    stored = json.dumps(FORMAT_1, indent=1)
    record = records(s3, stored).read("beta")
    assert (record.good.cluster, record.attempt.alerts) == ("a", ("ApiDown",))
    s3.add_response("put_object", {}, PLACE | {"Body": stored.encode()})
    records(s3).write("beta", record)


@pytest.mark.parametrize("code", ["NoSuchKey", "NoSuchBucket"])
def test_before_the_first_rollout_it_is_empty(s3, code):
    s3.add_client_error("get_object", code)
    assert records(s3).read("beta") == Record()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "is damaged; delete it"),
        ("[]", "is damaged; delete it"),
        ('{"format": 1, "good": 7}', "is damaged; delete it"),
        ('{"format": 2}', "has format 2"),
    ],
)
def test_one_that_cannot_be_read_gets_a_plain_message(s3, content, message):
    with pytest.raises(KubespokeError, match=message):
        records(s3, content).read("beta")
