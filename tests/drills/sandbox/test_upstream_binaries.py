"""A whole cluster from a mirror, which holds the packaged programs under upstream's names."""

import shutil

import pytest

from infra.release.downloads import cache_directory
from infra.release.programs import programs_of
from tests.fleets import edited, plan_of
from tests.mirror import serving, stand_ins


def every_program(plan):
    programs = programs_of(plan)
    return (*programs.etcd, *programs.api, *programs.node, *programs.monitor)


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
    programs = every_program(plan_of("beta", fleet))
    mirror.publish(programs, stand_ins(every_program(plan_of("beta"))))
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
