import hashlib
import lzma
import shutil
from dataclasses import replace

import pysequoia
import pytest

from infra.errors import KubespokeError
from infra.release import catalog, debian
from infra.release.catalog import PROMTOOL, monitor_binaries
from infra.release.downloads import cache_directory, fetch
from tests.mirror import deb

PATH = "usr/bin/tool"
PINNED = deb({PATH: b"pinned"})
PACKAGE = debian.debian(
    "trixie", "t/tool/tool_1.2~ds1-6+deb13u2", hashlib.sha256(PINNED).hexdigest()
)
TOOL = catalog.PackagedBinary(name="tool", version="1.2", package=PACKAGE, path=PATH)
LATER = "1.2~ds1-6+deb13u3"
RELEASE = f"{debian.ARCHIVE}/dists/trixie/InRelease"
INDEX = f"{debian.ARCHIVE}/dists/trixie/main/binary-amd64/Packages.xz"
SNAPSHOT = f"{debian.SNAPSHOT}/{PACKAGE.file}"
DEBIANS_KEYS = debian.KEYRING


@pytest.fixture(autouse=True)
def _trusted(mirror, monkeypatch, tmp_path):
    mirror.pass_for_debian(monkeypatch, tmp_path)


def add(mirror, version, suite="trixie", name="tool"):
    return mirror.add_to_suite(suite, name, version, {PATH: version.encode()})


def read(mirror):
    return TOOL.read(mirror.url).decode()


def refusal(mirror):
    with pytest.raises(KubespokeError) as raised:
        read(mirror)
    assert "\n" not in str(raised.value)
    assert not [path for path in cache_directory().rglob("*") if path.suffix == ".successor"]
    return str(raised.value)


def test_the_pinned_file_comes_first_and_needs_no_index(mirror):
    add(mirror, LATER)
    mirror.put(PACKAGE.url, PINNED)
    assert read(mirror) == "pinned"
    assert mirror.requests == [(PACKAGE.name, None)]


@pytest.mark.parametrize("suite", ["trixie", "trixie-security"])
def test_a_successor_is_found_once(mirror, suite):
    add(mirror, LATER, suite)
    assert read(mirror) == LATER
    mirror.requests.clear()
    assert read(mirror) == LATER
    assert fetch(PACKAGE.through(mirror.url)).name == f"tool_{LATER}_amd64.deb"
    assert mirror.requests == []


@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ("1.2~ds1-6+deb13u9", "1.2~ds1-6+deb13u10"),
        ("1.2~ds1-6+deb13u3", "1.2~ds1-6+deb13u3+b1"),
        ("1.2~ds1-7~deb13u1", "1.2~ds1-7"),
        ("1:1.2~ds1-7", "1:1.2~ds1-8"),
    ],
)
@pytest.mark.parametrize("suites", [("trixie", "trixie-security"), ("trixie-security", "trixie")])
def test_the_newest_revision_is_taken(mirror, older, newer, suites):
    add(mirror, older, suites[0])
    add(mirror, newer, suites[1])
    assert read(mirror) == newer


def test_a_revision_that_is_listed_but_missing_is_passed_over(mirror):
    add(mirror, LATER)
    mirror.remove(add(mirror, "1.2~ds1-7", "trixie-security"))
    assert read(mirror) == LATER


def test_a_successor_that_has_gone_too_is_replaced(mirror):
    first = add(mirror, LATER)
    read(mirror)
    for directory in ("packages", fetch(PACKAGE.through(mirror.url)).parent):
        shutil.rmtree(cache_directory() / directory)
    mirror.remove(first)
    add(mirror, "1.2~ds1-7")
    assert read(mirror) == "1.2~ds1-7"
    mirror.files.clear()
    assert read(mirror) == "1.2~ds1-7"


def test_an_index_that_is_being_replaced_is_read_by_its_hash(mirror):
    add(mirror, LATER)
    digest = hashlib.sha256(index := mirror.get(INDEX)).hexdigest()
    mirror.put(INDEX.replace("Packages.xz", f"by-hash/SHA256/{digest}"), index)
    mirror.put(INDEX, b"the next index")
    assert read(mirror) == LATER


def test_no_other_version_or_package_stands_in(mirror):
    add(mirror, "1.2~ds1-6+deb13u1")
    add(mirror, "1.3-7")
    add(mirror, LATER, name="tool-doc")
    add(mirror, LATER, "bookworm")
    message = refusal(mirror)
    assert "no longer published there, nor is a later revision of tool 1.2~ds1" in message
    assert "network" not in message


def test_the_copy_that_the_error_asks_for_is_used(mirror):
    assert refusal(mirror).endswith(f"add it to the mirror, or put a copy at {PACKAGE.path}")
    PACKAGE.path.write_bytes(PINNED)
    assert read(mirror) == "pinned"


def test_a_suite_that_has_left_the_archive_comes_from_the_snapshot(mirror):
    mirror.put(SNAPSHOT, deb({PATH: b"changed"}))
    assert "not the pinned" in refusal(mirror)
    mirror.put(SNAPSHOT, PINNED)
    assert read(mirror) == "pinned"


def test_a_changed_pinned_file_is_refused_though_it_has_a_successor(mirror):
    add(mirror, LATER)
    mirror.put(PACKAGE.url, deb({PATH: b"changed"}))
    assert "not the pinned" in refusal(mirror)


def test_a_changed_successor_is_refused(mirror):
    mirror.put(add(mirror, LATER), deb({PATH: b"changed"}))
    assert "not the signed" in refusal(mirror)


def test_a_changed_index_is_refused_with_or_without_its_checksum(mirror):
    add(mirror, LATER)
    signed = mirror.get(INDEX)
    mirror.put(INDEX, changed := lzma.compress(lzma.decompress(signed).replace(b"u3", b"u4")))
    assert "Packages.xz has SHA-256" in refusal(mirror)
    old, new = (hashlib.sha256(index).hexdigest().encode() for index in (signed, changed))
    mirror.put(RELEASE, mirror.get(RELEASE).replace(old, new))
    assert "no valid signature" in refusal(mirror)


def test_an_index_that_debian_did_not_sign_is_refused(mirror, monkeypatch):
    add(mirror, LATER)
    monkeypatch.setattr(debian, "KEYRING", DEBIANS_KEYS)
    assert "no valid signature" in refusal(mirror)


@pytest.mark.parametrize("page", [b"<html>\xffSign in</html>", b"Codename: trixie\nSHA256:\n"])
def test_an_unsigned_answer_is_refused(mirror, page):
    mirror.put(RELEASE, page)
    assert "no valid signature" in refusal(mirror)


def test_another_suites_index_is_refused(mirror):
    add(mirror, LATER, "forky")
    for url in (RELEASE, INDEX):
        mirror.put(url, mirror.get(url.replace("trixie", "forky")))
    assert "the index of forky, not of trixie" in refusal(mirror)


def test_a_broken_connection_is_not_taken_for_a_removal(mirror):
    add(mirror, LATER)
    mirror.cut_at = 10
    assert "InRelease: the connection closed after 10 of" in refusal(mirror)


def test_every_pin_from_debian_takes_a_successor(mirror):
    hosts = (*catalog.etcd_binaries(), *catalog.node_binaries("1.34.3"), *catalog.nftables_files())
    every = (*hosts, *monitor_binaries(), replace(TOOL, package=PROMTOOL))
    programs = [each for each in every if "debian.org" in each.package.url]
    mirror.supersede(programs, lambda program: program.name.encode())
    assert {each.read(mirror.url).decode() for each in programs} == {p.name for p in programs}
    assert {"etcd", "containerd", "nft", "prometheus"} <= {each.name for each in programs}


def test_the_keys_are_debians():
    assert {key.fingerprint.upper() for key in pysequoia.Cert.split_file(str(DEBIANS_KEYS))} == {
        "B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8",  # 12
        "05AB90340C0C5E797F44A8C8254CF3B5AEC0A8F0",  # 12, security
        "04B54C3CDCA79751B16BC6B5225629DF75B188BD",  # 13
        "5E04A1E3223A19A20706E20F9904613D4CCE68C6",  # 13, security
    }
