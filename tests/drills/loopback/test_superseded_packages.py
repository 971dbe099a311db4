"""`binaries: packaged`, from a mirror where later revisions have replaced the pinned files."""

from contextlib import closing
from dataclasses import replace

from infra.release import catalog
from infra.release.contents import agent_libraries
from infra.release.debian import DebianPackage
from infra.release.downloads import fetch
from tests.component.loopback import Cluster
from tests.mirror import serving


def test_etcd_boots_from_a_mirror_that_lacks_the_pinned_files(account, tmp_path, monkeypatch):
    class FromMirror(Cluster):
        def _plan(self, edits):
            return replace(super()._plan(edits), download_mirror=mirror.url)

    programs = catalog.etcd_binaries()
    with serving() as mirror:
        every = (*programs, *catalog.monitor_binaries())
        mirror.supersede(every, lambda program: program.read(None))
        packages = {each.package for each in (*every, *catalog.api_binaries("1.34.3"))}
        for other in (
            *agent_libraries(),
            *(p for p in packages if not isinstance(p, DebianPackage)),
        ):
            mirror.put(other.url, fetch(other).read_bytes())
        mirror.pass_for_debian(monkeypatch, tmp_path)
        monkeypatch.setenv("KUBESPOKE_CACHE", str(tmp_path / "cache"))
        cluster = FromMirror(account, tmp_path, {"etcd_members": 1}, uploading=True)

    with closing(cluster):
        pinned = programs[0].package.name
        assert {pinned, pinned.replace("_amd64", "+b9_amd64")} <= dict(mirror.requests).keys()
        [member] = cluster.boot_etcd("etcd-0")
        assert member.host.spec.programs["etcd"] == programs[0].key
        member.etcdctl("put", "greeting", "hello")
        assert member.etcdctl("get", "greeting", "--print-value-only") == "hello\n"
