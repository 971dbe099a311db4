from dataclasses import replace
from datetime import date

import pulumi
import pytest

from control_plane.specs import render_specs
from infra.errors import KubespokeError
from infra.fleet import FleetError
from infra.release import upstream
from infra.release.binaries import binaries_of
from infra.release.downloads import cache_directory
from infra.release.support import version_caution
from spokes.node_spec import node_specs
from tests.fleets import edited, plan_of
from tests.unit.mocks import FakeAccount, deploy

UPSTREAM = {"defaults.binaries": None, "defaults.kubernetes": "1.36.1"}
ETCD = "defaults.control_plane.etcd_version"

# Each directory, a file in it, and the file that holds its checksum.
LAYOUT = """
dl.k8s.io/release/v1.36.1/bin/linux/amd64 kubelet kubelet.sha256
github.com/etcd-io/etcd/releases/download/v3.5.37 etcd-v3.5.37-linux-amd64.tar.gz SHA256SUMS
github.com/containerd/containerd/releases/download/v2.3.8
    containerd-2.3.8-linux-amd64.tar.gz containerd-2.3.8-linux-amd64.tar.gz.sha256sum
github.com/opencontainers/runc/releases/download/v1.5.3 runc.amd64 runc.sha256sum
github.com/containernetworking/plugins/releases/download/v1.9.1
    cni-plugins-linux-amd64-v1.9.1.tgz cni-plugins-linux-amd64-v1.9.1.tgz.sha256
github.com/prometheus/node_exporter/releases/download/v1.9.1
    node_exporter-1.9.1.linux-amd64.tar.gz sha256sums.txt
"""


@pytest.fixture
def plan(tmp_path):
    return plan_of("beta", edited(tmp_path, UPSTREAM))


def every_binary(plan):
    programs = binaries_of(plan)
    return (*programs.api, *programs.etcd, *programs.node, *programs.monitor)


def rendered(plan):
    (specs, objects), (pools, for_nodes) = (
        render_specs(plan, "0" * 12),
        node_specs(plan, "012345678901"),
    )
    return {**specs, **pools}, {**objects, **for_nodes}


def test_the_addresses_are_the_projects_own(plan):
    packages = {program.package for program in every_binary(plan)}
    words = iter(LAYOUT.split())
    assert set(zip(words, words, words, strict=True)) <= {
        (each.directory.removeprefix("https://"), each.name, each.checksums) for each in packages
    }


def test_hosts_get_every_program_that_they_would_get_packaged(plan):
    names = {program.name for program in every_binary(plan_of("beta"))}
    differing = {"default.tmpl", "email.tmpl", "portmap"}
    assert {each.name for each in every_binary(plan)} == names ^ differing


def test_each_key_of_the_release_is_filled_with_its_own_program(plan, mirror):
    programs = every_binary(plan)
    mirror.publish(programs, lambda program: program.name.encode())
    specs, objects = rendered(replace(plan, download_mirror=mirror.url))
    for spec in specs.values():
        assert {name: objects[key]().decode() for name, key in spec.programs.items()} == {
            name: name for name in spec.programs
        }


def test_a_mirror_changes_no_spec_and_is_asked_for_all_that_is_downloaded(plan, mirror):
    specs, objects = rendered(replace(plan, download_mirror=mirror.url))
    assert specs == rendered(plan)[0]
    for key, content in objects.items():
        if key.startswith("release/") and not key.endswith((".zip", ".json")):
            with pytest.raises(KubespokeError, match=f"cannot download {mirror.url}/"):
                content()


def test_a_preview_downloads_nothing(tmp_path, mirror):
    fleet = edited(tmp_path, UPSTREAM | {"defaults.download_mirror": mirror.url})
    assert deploy("beta", fleet, preview=True).of("ec2.Instance")
    assert (mirror.requests, cache_directory().exists()) == ([], False)


def test_an_update_shows_its_downloads(tmp_path, mirror, monkeypatch):
    kubelet = upstream.kubelet_binaries("1.36.1")[0]
    mirror.publish([kubelet], lambda _: b"a program")
    account, lines = FakeAccount(), []
    account.prepare = lambda names, objects, rules: account.prepared.append(objects[kubelet.key]())
    monkeypatch.setattr(pulumi, "info", lambda line, **_: lines.append(line))
    fleet = edited(tmp_path, UPSTREAM | {"defaults.download_mirror": mirror.url})
    deploy("beta", fleet, account=account)
    assert (account.prepared, lines) == ([b"a program"], ["downloading kubelet: 0 of 0 MiB"])


def test_etcd_3_6_gets_the_new_names_of_its_flags(tmp_path, plan):
    newer = plan_of("beta", edited(tmp_path, UPSTREAM | {ETCD: "3.6.18"}))
    old, new = (render_specs(each, "0" * 12)[0]["etcd-0"] for each in (plan, newer))
    assert new.programs["etcd"].endswith("/etcd-3.6.18")
    assert new.units["etcd"].flags.items() ^ old.units["etcd"].flags.items() == {
        ("experimental-initial-corrupt-check", "true"),
        ("experimental-watch-progress-notify-interval", "5s"),
        ("feature-gates", "InitialCorruptCheck=true"),
        ("watch-progress-notify-interval", "5s"),
    }


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("defaults.download_mirror", "http://mirror.example.com", "use https"),
        ("defaults.download_mirror", "file:///srv/mirror", "not a mirror's address"),
        ("defaults.download_mirror", "https://ada:secret@example.com", "no password"),
        ("defaults.download_mirror", "https://example.com:99999", "not a mirror's address"),
        (ETCD, "3.7.0", "to the last of 3.6"),
        (ETCD, "3.5.9", "from 3.5.16"),
        (ETCD, "3.6.18", "has no build for `binaries: packaged`"),
    ],
)
def test_a_bad_mirror_or_version_is_refused(tmp_path, key, value, message):
    with pytest.raises(FleetError, match=message):
        plan_of("beta", edited(tmp_path, {key: value}))


def test_a_version_is_warned_of_from_the_day_after_its_end_of_life():
    assert version_caution("1.35.4", date(2027, 2, 28)) is None
    assert "end of life on 2027-02-28" in version_caution("1.35.4", date(2027, 3, 1))
    assert version_caution("1.38.0", date(2027, 3, 1)) is None
    assert "checked up to Kubernetes 1.38" in version_caution("1.39.0", date(2027, 3, 1))
