"""`binaries: upstream`, from a mirror that holds the packaged binaries in upstream's layout."""

import json
from contextlib import closing
from dataclasses import replace

import pytest

from infra.errors import KubespokeError
from infra.release import catalog, upstream
from infra.release.contents import agent_libraries
from infra.release.downloads import fetch
from tests.component.loopback import Cluster
from tests.drills.loopback.test_versions import LEASES
from tests.mirror import serving, stand_ins
from tests.waiting import eventually

VERSION = "1.34.3"


@pytest.mark.slow
def test_a_control_plane_boots_from_a_mirror_once_no_byte_is_changed(
    account,
    tmp_path,
    monkeypatch,
):
    class FromMirror(Cluster):
        def _plan(self, edits):
            return replace(super()._plan(edits), binaries="upstream", download_mirror=mirror.url)

    programs = (*upstream.api_binaries(VERSION), *upstream.etcd_binaries(catalog.ETCD_VERSION))
    with serving() as mirror:
        packaged = (*catalog.api_binaries(VERSION), *catalog.etcd_binaries())
        mirror.publish(programs, stand_ins(packaged))
        mirror.publish(upstream.monitor_binaries(), stand_ins(catalog.monitor_binaries()))
        for wheel in agent_libraries():
            mirror.put(wheel.url, fetch(wheel).read_bytes())
        monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path / "cache"))

        mirror.change_a_byte(programs[0].package)
        with pytest.raises(KubespokeError, match=r"kube-apiserver has SHA-256 .* not the publish"):
            FromMirror(account, tmp_path, {"etcd_members": 1}, uploading=True)
        mirror.change_a_byte(programs[0].package)
        cluster = FromMirror(account, tmp_path, {"etcd_members": 1}, uploading=True)

    with closing(cluster):
        cluster.boot_etcd("etcd-0", "events-etcd-0")
        server = cluster.machine("api")
        server.boot_api("kube-controller-manager", "kube-scheduler")
        assert server.host.spec.programs["kube-apiserver"] == programs[0].key
        assert json.loads(cluster.api(server, "/version")[1])["gitVersion"].startswith("v1.34.3")
        for name in ("kube-controller-manager", "kube-scheduler"):
            eventually(lambda name=name: cluster.api(server, f"{LEASES}/{name}")[0] == 200)
