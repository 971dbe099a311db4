import re

import pytest

from infra.errors import BadInputError
from infra.release import upstream
from infra.release.downloads import MIRROR_VARIABLE, NotPublishedError
from infra.release.support import SUPPORTED
from sandbox.toolchain import builds, mirror

BINARIES = (*upstream.api_binaries(SUPPORTED[-1]), *upstream.etcd_binaries(upstream.ETCD_VERSION))


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """The folders that a Go was run in. It writes each binary's name as its content."""
    folders = []

    def go(directory, *arguments, watch, architecture):
        folders.append(directory.name)
        (target := tmp_path / arguments[-2]).mkdir()
        for tool in re.findall(r"(?m)^\t(\S+?)(?:/v3)?$", (directory / "go.mod").read_text()):
            (target / tool.rpartition("/")[2]).write_text(tool)

    monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path))
    monkeypatch.setattr(builds, "go", go)
    return folders


def test_what_is_built_once_is_downloaded_as_from_upstream(compiled, monkeypatch):
    for _ in range(2):
        mirror.publish(BINARIES, print)
    assert compiled == ["kubernetes-1.37.3", "etcd-3.6.18"]
    monkeypatch.setenv(MIRROR_VARIABLE, mirror.mirror_url())
    read = {each.name: each.read(None) for each in BINARIES}
    assert read["kube-scheduler"] == b"k8s.io/kubernetes/cmd/kube-scheduler"
    assert read["etcd"] == b"go.etcd.io/etcd/server"
    with pytest.raises(NotPublishedError, match="is on the mirror"):
        upstream.kubelet_binaries(SUPPORTED[-1])[0].read(None)


def test_a_version_with_no_pins_is_refused_before_anything_is_built(compiled):
    with pytest.raises(BadInputError, match=r"etcd 3\.6\.1; use 3\.5\.37 or 3\.6\.18"):
        mirror.publish((*BINARIES, *upstream.etcd_binaries("3.6.1")), print)
    assert compiled == []


def test_each_supported_version_is_pinned_as_its_folder_says():
    assert builds.versions_of("kubernetes") == list(SUPPORTED)
    sums = (builds.MODULES / "addons/go.sum").read_text()
    assert [
        name for name, (_, version) in builds.ADDONS.items() if f" v{version} h1:" not in sums
    ] == []
    for folder in builds.MODULES.glob("*-*"):
        version = re.escape(folder.name.rpartition("-")[2])
        assert re.search(
            rf"(?m) v({version}|4\.0\.0-{version}\S+) h1:", (folder / "go.sum").read_text()
        )


def test_a_mirror_of_this_machine_may_not_be_plain_http(monkeypatch):
    monkeypatch.setenv(MIRROR_VARIABLE, "http://127.0.0.1:9")
    with pytest.raises(BadInputError, match="give an https:// or a file:///"):
        BINARIES[0].read(None)
