import pytest

from sandbox.plugins.properties import (
    decode,
    encode,
    format_path,
    ignore_changes,
    parse_path,
    secret_keys,
)


def test_a_secret_is_found_at_any_depth_and_read_in_the_clear():
    wire = encode({"port": 443, "users": [encode({"key": "hidden"}, secret={"key"})]})
    assert secret_keys(wire) == {"users"}
    assert decode(wire) == {"port": 443, "users": [{"key": "hidden"}]}
    assert type(decode(wire)["port"]) is int


@pytest.mark.parametrize(
    ("text", "path"),
    [("a.b", ("a", "b")), ("a[0].b", ("a", 0, "b")), ('tags["x.io/y"]', ("tags", "x.io/y"))],
)
def test_paths_are_written_and_read_as_pulumi_does(text, path):
    assert (parse_path(text), format_path(path)) == (path, text)


def test_ignored_paths_keep_their_old_values_and_no_others_do():
    old = {"ami": "1", "tags": {"a": "1", "b": "1"}, "disks": [{"size": 1, "iops": 1}]}
    new = {"ami": "2", "key": "2", "tags": {"a": "2", "b": "2"}, "disks": [{"size": 2, "iops": 2}]}
    assert ignore_changes(old, new, ["ami", "key", "tags.a", "disks[*].size"]) == {
        "ami": "1",
        "tags": {"a": "1", "b": "2"},
        "disks": [{"size": 1, "iops": 2}],
    }
