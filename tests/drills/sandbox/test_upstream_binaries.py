"""Whole clusters from mirrors that hold the packaged binaries, but not where they are pinned."""

import shutil
import subprocess
from unittest import mock

import pytest

from infra.fleet import load_fleet
from infra.release.binaries import binaries_of
from infra.release.catalog import nftables_files
from infra.release.contents import agent_libraries
from infra.release.downloads import cache_directory, fetch
from kubespoke.operations.demo.deploy import stock_cache
from sandbox.toolchain import builds
from tests.fleets import edited, plan_of
from tests.mirror import serving, stand_ins


def every_binary(plan):
    programs = binaries_of(plan)
    return (*programs.etcd, *programs.api, *programs.node, *programs.monitor)


def content_of(program, packaged):
    if program.name == "portmap":  # the packaged binaries have none
        return (builds.cni_plugins(program.version).make(print) / program.name).read_bytes()
    return packaged(program)


@pytest.fixture
def mirror():
    """The sandbox's tools need the user's own cache, so the stand-ins are cleared from it."""

    def entries():
        return {*cache_directory().glob("published/*")}

    before = entries()
    with serving() as mirror:
        yield mirror
    for entry in entries() - before:
        for record in entry.glob("*.sha256"):
            shutil.rmtree(cache_directory() / "downloads" / record.read_text()[:16])
        shutil.rmtree(entry)


@pytest.mark.slow
def test_a_cluster_boots_from_a_mirror_and_a_changed_byte_there_is_refused(mirror, empty):
    edits = {"defaults.binaries": "upstream", "defaults.download_mirror": mirror.url}
    fleet = edited(empty.directory, edits | {"clusters.alpha": None})
    programs = every_binary(plan_of("beta", fleet))
    packaged = stand_ins(every_binary(plan_of("beta")))
    mirror.publish(programs, lambda program: content_of(program, packaged))
    for download in (*agent_libraries(), *(each.package for each in nftables_files())):
        mirror.put(download.url, fetch(download).read_bytes())
    keys = {program.name: program.key for program in programs}

    mirror.change_a_byte(programs[0].package)
    refusal = " ".join(empty.run("up", "-f", fleet, succeeds=False).split())
    assert empty.exit_code == 1
    assert "not the published" in refusal

    mirror.change_a_byte(programs[0].package)
    empty.run("up", "-f", fleet)
    assert empty.kubectl("beta", "get", "--raw", "/readyz") == "ok"
    empty.kubectl("beta", "wait", "--for=condition=Ready", "nodes", "--all")
    for role, name in (("etcd", "etcd"), ("api", "kube-apiserver"), ("node", "containerd")):
        [host] = empty.hosts(cluster="beta", role=role)
        assert empty.on(host["id"], "systemctl", "is-active", name).strip() == "active"
        target = empty.on(host["id"], "readlink", f"/usr/local/bin/{name}")
        assert target.strip() == f"/opt/kubespoke/{keys[name]}"


@pytest.mark.slow
def test_a_cluster_boots_from_a_mirror_that_lacks_the_pinned_debian_files(
    mirror, empty, tmp_path, monkeypatch
):
    stock_cache(load_fleet(empty.fleet), mock.Mock(), with_upstream=True)
    programs = (*every_binary(plan_of("beta")), *nftables_files())
    mirror.supersede(programs, lambda program: program.read(None))
    # The user's cache with no Debian package in it, so that the mirror has to be asked.
    (cache := tmp_path / "cache").mkdir()
    kept = [cache_directory() / name for name in ("downloads", "images")]
    subprocess.run(["cp", "--archive", "--reflink=auto", *kept, cache], check=True)
    for package in cache.glob("downloads/*/*.deb*"):
        package.unlink()

    edits = {"defaults.download_mirror": mirror.url, "clusters.alpha": None}
    fleet = edited(empty.directory, edits)
    with monkeypatch.context() as patch:
        patch.setenv("KUBESPOKE_CACHE", str(cache))
        mirror.pass_for_debian(patch, tmp_path)  # only in this process, so the first step is here
        stock_cache(load_fleet(fleet), mock.Mock(), with_upstream=True)
    empty.environment["KUBESPOKE_CACHE"] = str(cache)
    empty.run("up", "-f", fleet)
    empty.operator("kubespoke", "verify")
    fetched = [package.name for package in cache.glob("downloads/*/*.deb")]
    assert len(fetched) == 13
    assert all(name.endswith("+b9_amd64.deb") for name in fetched)
