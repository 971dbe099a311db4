import hashlib
import io

import pytest

from infra.errors import BadInputError
from infra.protocol import snapshot
from infra.protocol.snapshot import examine, stamp


def whole(content):
    content += bytes(-len(content) % 4096)
    return content + hashlib.sha256(content).digest()


@pytest.mark.parametrize("offset", range(4096 - 60, 4096 + 1, 10))
def test_keys_and_owners_are_found_across_the_edge_of_a_read(monkeypatch, offset):
    monkeypatch.setattr(snapshot, "_READ_BYTES", 4096)
    content = whole(bytes(offset) + stamp("ours") + b"k8s:enc:secretbox:v1:0a1b2c3d:\xff")
    found = examine(io.BytesIO(content), "it")
    assert (found.owners, found.encryption_keys) == ({"ours"}, {"0a1b2c3d"})
    assert (found.size, found.sha256) == (len(content), content[-32:].hex())


def test_the_etag_is_that_of_a_multipart_upload(monkeypatch):
    monkeypatch.setattr(snapshot, "PART_BYTES", 4096)
    content = whole(b"x" * 5000)
    parts = (hashlib.md5(content[at : at + 4096]).digest() for at in (0, 4096, 8192))
    expected = f"{hashlib.md5(b''.join(parts)).hexdigest()}-3"
    assert examine(io.BytesIO(content), "it").etag == expected


@pytest.mark.parametrize(
    "content", [b"", hashlib.sha256().digest(), b"text", whole(b"x")[:-32], whole(b"x")[512:]]
)
def test_what_is_no_whole_snapshot_is_refused(content):
    with pytest.raises(BadInputError, match=r"truncated|corrupt"):
        examine(io.BytesIO(content), "it")
