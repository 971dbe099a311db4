import gzip
import json

import pytest
from botocore.exceptions import ClientError

from agent.logs import sources
from agent.logs.shipper import Shipper
from agent.logs.sources import AuditLog
from infra.protocol.logs import PEOPLE, SYSTEM
from infra.release.bucket import Bucket


class S3:
    """It can store an object and still fail the call, as a lost answer does."""

    def __init__(self):
        self.objects, self.down, self.mute = {}, False, False

    def put_object(self, Bucket, Key, Body, IfNoneMatch):  # noqa: N803
        if self.down or Key in self.objects:
            code = "SlowDown" if self.down else "PreconditionFailed"
            raise ClientError({"Error": {"Code": code}}, "PutObject")
        self.objects[Key] = gzip.decompress(Body)
        if self.mute:
            raise ClientError({"Error": {"Code": "RequestTimeout"}}, "PutObject")

    def text(self, folder=""):
        return b"".join(v for k, v in sorted(self.objects.items()) if k.startswith(folder)).decode()


@pytest.fixture
def s3():
    return S3()


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.log"


@pytest.fixture
def ship(log, s3):
    """Each call is a new process, which has only what the last one left on disk."""

    def run():
        shipper = Shipper(AuditLog(log), log.with_name("state.json"), Bucket(s3, "logs"), "i-1")
        assert any(not shipper.ship() for _ in range(50))
        return s3.text()

    return run


def append(log, text):
    with log.open("a") as file:
        file.write(text)


def test_a_line_is_shipped_only_when_it_is_whole(log, ship):
    assert ship() == ""
    append(log, "one\ntw")
    assert ship() == "one\n"
    append(log, "o\n")
    assert ship() == "one\ntwo\n"


def test_rotations_between_two_rounds_lose_and_repeat_nothing(log, ship, monkeypatch):
    monkeypatch.setattr(sources, "MAX_BYTES", 4)
    append(log, "1\n")
    ship()
    for second, text in enumerate(("2\n3\n4\n5\n", "6\n")):
        append(log, text)
        log.rename(log.with_name(f"audit-2026-01-01T00-00-0{second}.000.log"))
    append(log, "7\n")
    assert ship() == "1\n2\n3\n4\n5\n6\n7\n"


@pytest.mark.parametrize("fault", ["down", "mute"])
def test_a_failed_upload_and_a_restart_lose_and_repeat_nothing(log, ship, s3, fault):
    append(log, "one\n")
    setattr(s3, fault, True)
    with pytest.raises(ClientError):
        ship()
    setattr(s3, fault, False)
    append(log, "two\n")
    assert ship() == "one\ntwo\n"


def test_no_request_of_a_person_hides_among_kubernetes_own(log, ship, s3):
    ada, node = {"username": "aws:1:ada"}, {"username": "system:node:i-1"}
    events = [
        {"user": node},
        {"user": ada, "userAgent": '"user":{"username":"system:node'},
        {"user": node, "impersonatedUser": ada},
    ]
    lines = [json.dumps(event, separators=(",", ":")) + "\n" for event in events]
    append(log, "".join(lines))
    ship()
    assert (s3.text(SYSTEM), s3.text(PEOPLE)) == (lines[0], lines[1] + lines[2])
