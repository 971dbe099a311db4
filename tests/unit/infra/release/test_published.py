import hashlib
from pathlib import Path

import pytest

from infra.errors import KubespokeError
from infra.release import upstream
from infra.release.downloads import Download, announcing, cache_directory
from tests.mirror import serving

KUBELET = upstream.kubelet_binaries("1.36.1")[0]
PACKAGE = KUBELET.package
CONTENT = bytes(range(256)) * 4


@pytest.fixture(autouse=True)
def _published(mirror):
    mirror.publish([KUBELET], lambda _: CONTENT)


def refusal(mirror, program=KUBELET):
    with pytest.raises(KubespokeError) as raised:
        program.read(mirror.url)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def cached():
    files = (path for path in cache_directory().rglob("*") if not path.is_dir())
    return [path.name for path in files if path.suffix != ".lock"]


def unfinished():
    path = Download(url=PACKAGE.url, sha256=hashlib.sha256(CONTENT).hexdigest()).path
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name("kubelet.resume")


def test_a_second_run_needs_no_network(mirror):
    assert KUBELET.read(mirror.url) == KUBELET.read(mirror.url) == CONTENT
    assert mirror.requests == [("kubelet.sha256", None), ("kubelet", None)]


def test_what_one_mirror_gave_is_not_taken_for_anothers(mirror):
    KUBELET.read(mirror.url)
    with serving() as other:
        other.publish([KUBELET], lambda _: b"another")
        assert KUBELET.read(other.url) == b"another"


def test_a_changed_byte_is_refused(mirror):
    mirror.change_a_byte(PACKAGE)
    assert "not the published" in refusal(mirror)
    assert cached() == []
    mirror.change_a_byte(PACKAGE)
    assert KUBELET.read(mirror.url) == CONTENT


@pytest.mark.parametrize(
    ("checksums", "message"),
    [
        (b"1" * 64, "not the published 1111"),
        (b"<html>\xffSign in</html>", "holds no SHA-256 for kubelet"),
        (hashlib.sha256(CONTENT).hexdigest().encode() + b"  kubelet.exe\n", "holds no SHA-256"),
    ],
)
def test_a_bad_checksum_is_not_remembered(mirror, checksums, message):
    mirror.put(f"{PACKAGE.url}.sha256", checksums)
    assert message in refusal(mirror)
    assert cached() == []
    mirror.publish([KUBELET], lambda _: CONTENT)
    assert KUBELET.read(mirror.url) == CONTENT


def test_a_version_that_is_not_there_is_named_at_once(mirror):
    message = refusal(mirror, upstream.kubelet_binaries("1.36.99")[0])
    assert "v1.36.99/bin/linux/amd64/kubelet.sha256: it is not published there" in message
    assert "network" not in message
    assert len(mirror.requests) == 1


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_the_next_run_takes_up_a_broken_download(mirror, takes_ranges):
    mirror.cut_at, mirror.takes_ranges = 300, takes_ranges
    assert "closed after 300 of 1024 bytes; check the network" in refusal(mirror)
    assert cached() == ["kubelet.resume"]
    mirror.cut_at, mirror.requests = None, []
    assert KUBELET.read(mirror.url) == CONTENT
    assert mirror.requests[1:] == [("kubelet", "bytes=300-")]
    assert sorted(cached()) == ["kubelet", "kubelet.sha256"]


@pytest.mark.parametrize("left", [b"not its start", CONTENT, CONTENT * 2], ids=len)
def test_what_an_earlier_run_left_is_checked(mirror, left):
    unfinished().write_bytes(left)
    assert KUBELET.read(mirror.url) == CONTENT


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has a disk that is full")
def test_a_full_disk_is_named_and_left_as_it_was(mirror):
    unfinished().symlink_to("/dev/full")
    assert "No space left on device; make room there" in refusal(mirror)
    assert cached() == []
    assert KUBELET.read(mirror.url) == CONTENT


def test_an_archive_without_the_program_is_refused(mirror):
    etcd, etcdctl, _ = upstream.etcd_binaries("3.6.18")
    mirror.publish([etcd], lambda _: CONTENT)
    assert "holds etcd-v3.6.18-linux-amd64/etcdctl" in refusal(mirror, etcdctl)


def test_progress_comes_by_tenths(mirror):
    mirror.publish([KUBELET], lambda _: bytes(20 << 20))
    with announcing((lines := []).append):
        KUBELET.read(mirror.url)
    assert (len(lines), lines[-1]) == (11, "downloading kubelet: 20 of 20 MiB")
