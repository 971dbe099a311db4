import hashlib
import io
import json
import tarfile

import pytest

from infra.errors import BadInputError
from infra.image_names import full_name
from sandbox.registry.images import add_debian_image
from sandbox.registry.server import application
from sandbox.registry.store import MANIFEST_TYPE, Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "registry")


def holding(path):
    return lambda layer: layer.addfile(tarfile.TarInfo(path))


def pulled(store, registry, repository, tag):
    """The image's settings and file names, fetched and checked as a runtime would."""
    client = application(store).test_client()

    def get(kind, digest):
        with client.get(f"/v2/{repository}/{kind}/{digest}?ns={registry}") as response:
            assert f"sha256:{hashlib.sha256(response.data).hexdigest()}" == digest
            return response.data

    with client.head(f"/v2/{repository}/manifests/{tag}?ns={registry}") as head:
        if head.status_code == 404:
            return None
        assert head.content_type == MANIFEST_TYPE
    manifest = json.loads(get("manifests", head.headers["Docker-Content-Digest"]))
    with tarfile.open(fileobj=io.BytesIO(get("blobs", manifest["layers"][0]["digest"]))) as layer:
        return json.loads(get("blobs", manifest["config"]["digest"]))["config"], layer.getnames()


def test_an_image_is_pulled_by_its_own_name_and_no_other(store):
    store.add("example.com/team/trainer:1", "recipe", holding("train"), {"Cmd": ["train"]})
    settings, files = pulled(store, "example.com", "team/trainer", "1")
    assert (settings["Cmd"], files) == (["train"], ["train"])
    assert pulled(store, "docker.io", "team/trainer", "1") is None
    assert pulled(store, "example.com", "team/trainer", "2") is None
    assert pulled(store, "example.com", "Team/TRAINER", "1") is None


def test_an_image_is_made_again_only_from_another_recipe(store):
    for recipe, file, expected in (("a", "one", "one"), ("a", "two", "one"), ("b", "two", "two")):
        store.add("tool", recipe, holding(file), {})
        assert pulled(store, "docker.io", "library/tool", "latest")[1] == [expected]


def test_a_failed_build_leaves_the_old_image_and_no_draft(store):
    store.add("tool", "a", holding("old"), {})
    before = set(store.directory.rglob("*"))
    with pytest.raises(FileNotFoundError):
        store.add("tool", "b", lambda layer: layer.add(store.directory / "absent"), {})
    assert set(store.directory.rglob("*")) == before
    assert pulled(store, "docker.io", "library/tool", "latest")[1] == ["old"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("busybox", "docker.io/library/busybox:latest"),
        ("python:3.11", "docker.io/library/python:3.11"),
        ("team/tool:1", "docker.io/team/tool:1"),
        ("docker.io/debian", "docker.io/library/debian:latest"),
        ("localhost/tool", "localhost/tool:latest"),
        ("example.com:5000/a/b:v1.2", "example.com:5000/a/b:v1.2"),
    ],
)
def test_names_are_read_as_a_runtime_reads_them(typed, meant):
    assert full_name(typed) == meant


@pytest.mark.parametrize(
    ("name", "package", "target", "source", "message"),
    [
        ("../Tool", "curl", "/app", ".", "no image's name"),
        ("tool", "curl,vim", "/app", ".", "no Debian package's name"),
        ("tool", "curl", "app", ".", "no path in an image"),
        ("tool", "curl", "/app", "absent", "does not exist"),
    ],
)
def test_bad_input_is_refused_before_a_build(
    store, tmp_path, name, package, target, source, message
):
    with pytest.raises(BadInputError, match=message):
        add_debian_image(store, name, [package], {target: tmp_path / source}, pytest.fail)
