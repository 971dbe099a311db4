import json
import subprocess
import sys
from dataclasses import asdict, replace
from datetime import timedelta

import pytest

from agent import bootstrap
from agent.api.shared_keys import install_shared_keys
from agent.boot.install import install
from infra.errors import KubespokeError
from infra.keys.certificates import issue
from infra.plan.spec import certificate_file, key_file
from tests.component.instances import role_keys


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(uploading=True)


@pytest.fixture
def bootstrapped(cluster, monkeypatch, tmp_path):
    keys = role_keys(cluster, "host", "i-0")
    credentials = json.dumps(
        {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key, "Token": keys.token}
    )
    answers = {"iam/security-credentials/": "role", "iam/security-credentials/role": credentials}
    monkeypatch.setattr(bootstrap, "metadata", answers.__getitem__)

    def run(references):
        bootstrap.install(asdict(references), tmp_path / "agent", tmp_path / "spec.json")
        return tmp_path / "agent"

    return run


def contents(host):
    return {path: path.read_bytes() for path in host.path("etc").rglob("*") if path.is_file()}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the wheels are for Debian 12's Python")
@pytest.mark.parametrize(
    ("host", "role", "other"), [("api", "api", "etcd"), ("etcd-0", "etcd", "api")]
)
def test_an_agent_brings_all_that_it_imports_and_no_other_role(
    cluster, bootstrapped, host, role, other
):
    agent = bootstrapped(cluster.machine(host).host.references)
    files = (path.relative_to(agent) for path in (agent / "agent").rglob("[a-z]*.py"))
    modules = [".".join(path.with_suffix("").parts) for path in files]
    command = [sys.executable, "-S", "-E", "-c", f"import {', '.join(modules)}"]
    subprocess.run(command, cwd=agent, check=True)
    assert not (agent / "agent" / other).exists()


def test_a_spec_that_user_data_does_not_vouch_for_installs_nothing(cluster, bootstrapped, tmp_path):
    with pytest.raises(SystemExit, match="does not match its checksum"):
        bootstrapped(replace(cluster.machine("api").host.references, spec_sha256="0" * 64))
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_program_is_not_installed(cluster):
    host = cluster.machine("etcd-0").host
    s3 = cluster.account.session.client("s3")
    s3.put_object(Bucket=cluster.bucket, Key="release/x", Body=b"half", Metadata={"sha256": "0"})
    with pytest.raises(KubespokeError, match="release/x does not match its checksum"):
        install(replace(host, spec=replace(host.spec, programs={"x": "release/x"})))
    assert [path for path in host.root.rglob("*") if path.is_file()] == []


def test_a_second_run_changes_nothing_and_needs_no_aws(cluster):
    host = cluster.machine("api").host
    install(host)
    install_shared_keys(host)
    before, offline = contents(host), replace(host)
    vars(offline).update(bucket=None, keyring=None)
    install(offline)
    install_shared_keys(offline)
    assert contents(host) == before


def test_private_keys_are_not_for_everyone_and_no_ca_key_is_on_disk(cluster):
    host = cluster.machine("api").host
    install(host)
    install_shared_keys(host)
    private = {
        p for p, text in contents(host).items() if b"PRIVATE" in text or b"secretbox" in text
    }
    assert {path.stat().st_mode & 0o777 for path in private} == {0o640}
    for ca in ("kubernetes-ca", "etcd-ca", "front-proxy-ca"):
        assert cluster.keyring.ca(ca).key.encode() not in contents(host).values()


@pytest.mark.parametrize(("minutes", "replaced"), [(-1, True), (7 * 24 * 60, False)])
def test_a_boot_replaces_an_expired_certificate_and_leaves_a_due_one_to_the_timer(
    cluster, minutes, replaced
):
    host = cluster.machine("etcd-0").host
    ca = cluster.keyring.ca("etcd-ca")
    old = issue(ca, "x", lifetime=timedelta(minutes=minutes), client=True)
    host.write(certificate_file("member"), old.certificate)
    host.write(key_file("member"), old.key)
    install(replace(host, spec=replace(host.spec, programs={})))
    assert (host.path(certificate_file("member")).read_text() != old.certificate) is replaced
