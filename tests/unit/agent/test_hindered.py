"""A host's calls, against servers that throttle it or do not know its role yet."""

import json
import sys
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from agent import bootstrap
from agent.boot import aws
from agent.node import skew
from agent.node.metadata import metadata
from infra.errors import KubespokeError
from infra.release.bucket import Bucket
from tests.scripted import CUT, refusal, scripted

BUSY, TOKEN, ROLE = (503, ""), (200, "token"), (200, "node")
LATE = 200, '{"Code": "AssumeRoleUnauthorizedAccess", "Message": "no"}'
KEYS = {"AccessKeyId": "id", "SecretAccessKey": "made-up", "Token": "t"}
GRANTED = 200, json.dumps(KEYS | {"Expiration": "2999-01-01T00:00:00Z"})


@pytest.fixture
def answering(monkeypatch):
    """One server is the host's metadata service and all of AWS."""
    monkeypatch.setattr("time.sleep", lambda _: None)
    with ExitStack() as servers:

        def start(*answers):
            url, asked = servers.enter_context(scripted(*answers))
            monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", url)
            monkeypatch.setenv("AWS_ENDPOINT_URL", url)
            monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
            return asked

        yield start


@pytest.mark.parametrize("read", [bootstrap.metadata, metadata])
def test_a_read_outlasts_throttling_and_a_broken_answer(answering, read):
    answering(BUSY, (429, ""), TOKEN, CUT, BUSY, (200, "i-1"))
    assert read("instance-id") == "i-1"


@pytest.mark.parametrize(("answer", "tries"), [(BUSY, bootstrap.ATTEMPTS), ((403, ""), 1)])
def test_the_bootstrap_leaves_what_lasts_to_systemd(answering, answer, tries):
    asked = answering(answer)
    with pytest.raises(SystemExit, match=f"cannot read http.*: HTTP Error {answer[0]}"):
        bootstrap.metadata("instance-id")
    assert len(asked) == tries


def test_the_bootstrap_says_when_ec2_cannot_assume_the_role_yet(answering, tmp_path):
    answering(TOKEN, ROLE, TOKEN, LATE)
    with pytest.raises(SystemExit, match=r"no credentials for node \(AssumeRoleUnauthorizedAccess"):
        bootstrap.install({}, tmp_path / "agent", tmp_path / "spec")
    assert list(tmp_path.iterdir()) == []


def test_no_session_is_given_out_before_it_has_credentials(answering, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    answering(TOKEN, ROLE, LATE, BUSY, TOKEN, BUSY, ROLE, GRANTED, (404, ""))
    assert aws.sign_in("us-east-1").get_credentials().access_key == "id"
    with pytest.raises(KubespokeError, match="this instance has no AWS credentials"):
        aws.sign_in("us-east-1")


def test_a_brisk_call_outlasts_a_little_throttling(answering):
    answer = "<Response><GetCallerIdentityResult><Arn>me</Arn></GetCallerIdentityResult></Response>"
    answering(refusal("Throttling"), refusal("Throttling"), (200, answer))
    sts = aws.sign_in("us-east-1").client("sts", config=aws.FEW_RETRIES)
    assert sts.get_caller_identity()["Arn"] == "me"


def test_members_that_write_a_marker_at_once_agree_on_one(answering):
    conflict = 409, "<Error><Code>ConditionalRequestConflict</Code></Error>"
    answering(conflict, (412, "<Error><Code>PreconditionFailed</Code></Error>"), (200, "theirs"))
    bucket = Bucket(aws.sign_in("us-east-1").client("s3"), "bucket")
    assert bucket.write_once("founded.json", b"ours") == b"theirs"


def test_a_throttled_node_keeps_its_certificate(answering, monkeypatch, tmp_path):
    answering((503, "<Error><Code>SlowDown</Code></Error>"))
    (file := tmp_path / "certificate").touch()
    host = SimpleNamespace(
        bucket=Bucket(aws.sign_in("us-east-1").client("s3", config=aws.FEW_RETRIES), "bucket"),
        path=lambda path: file if path.endswith(".crt") else tmp_path / "missing",
    )
    monkeypatch.setattr(skew, "allowed_release", lambda _: "1.33.4")
    with pytest.raises(ClientError, match="SlowDown"):
        skew.allowed_binaries(host, "1.34.3", "amd64")
    assert file.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /dev/full")
def test_on_a_full_disk_the_bootstrap_says_so_and_installs_nothing(
    answering, monkeypatch, tmp_path
):
    answering(TOKEN, ROLE, TOKEN, GRANTED, (200, "{}"))
    references = {
        "region": "r",
        "bucket": "b",
        "spec": "s",
        "spec_sha256": sha256(b"{}").hexdigest(),
    }
    (file := tmp_path / "references").write_text(json.dumps(references))
    monkeypatch.setattr(bootstrap, "AGENT", tmp_path / "agent")
    monkeypatch.setattr(bootstrap, "SPEC", Path("/dev/full"))
    with pytest.raises(SystemExit, match=r"cannot install the agent in .*No space left"):
        bootstrap.main(str(file))
    assert list(tmp_path.iterdir()) == [file]
