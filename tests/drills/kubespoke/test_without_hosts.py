"""The real engine, with nothing booted."""

import subprocess

import pytest

from tests.drills.driver import KUBESPOKE
from tests.fleets import LARGE


@pytest.mark.slow
def test_the_7500_node_fleet_deploys(empty):
    empty.run("up", "--no-hosts", "-f", LARGE)
    hosts = {
        role: empty.tagged("instances", cluster="frontier", role=role)
        for role in ("api", "etcd", "events-etcd")
    }
    assert [len(found) for found in hosts.values()] == [5, 5, 3]
    [kind] = {host["InstanceType"] for host in hosts["api"]}
    [described] = empty.aws("ec2", "describe_instance_types", InstanceTypes=[kind])["InstanceTypes"]
    assert described["MemoryInfo"]["SizeInMiB"] == 256 * 1024
    assert " unchanged" in empty.up("frontier", "--refresh", "--expect-no-changes")
    assert empty.hosts() == []


def test_mistakes_get_a_plain_message_before_anything_is_created(empty):
    empty.run("up", "--no-hosts", "--no-deploy", "-f", empty.fleet)
    for stack in ("alpha", "gamma"):
        empty.operator("pulumi", "stack", "init", stack)

    assert "run `pulumi up -s hub` first" in empty.up("alpha", succeeds=False)
    assert "has no stack named gamma" in empty.up("gamma", succeeds=False)
    edits = {"clusters.beta.max_node": 1, "clusters.alpha.control_plane.etcd_members": 4}
    with empty.editing(edits):
        checked = empty.operator("kubespoke", "check", succeeds=False).splitlines()
        assert (empty.exit_code, len(checked)) == (2, 2)
        previewed = empty.operator("pulumi", "preview", "-s", "alpha", succeeds=False)
    assert all(problem in previewed for problem in checked)
    assert empty.tagged("vpcs", fleet="demo") == []
    assert empty.aws("secretsmanager", "list_secrets")["SecretList"] == []


@pytest.mark.slow
def test_without_root_a_new_project_deploys_without_hosts_and_can_be_destroyed(empty, tmp_path):
    empty.cwd = tmp_path / "my project"
    subprocess.run([KUBESPOKE, "init", empty.cwd], check=True)
    files = sorted(empty.cwd.iterdir())
    # In a user namespace with no mapping, the process is nobody and has no privilege.
    # `init` names upstream's binaries, which without `--build` come from the internet.
    output = empty.run("up", "--build", prefix=("unshare", "--user"), seconds=3600)
    assert "Running as --no-hosts" in output
    for role in ("api", "etcd", "events-etcd"):
        assert len(empty.tagged("instances", cluster="alpha", role=role)) == 3
    assert [path for path in sorted(empty.cwd.iterdir()) if path.name != "__pycache__"] == files

    for stack in ("alpha", "hub"):
        empty.operator("pulumi", "state", "unprotect", "--all", "--yes", "-s", stack)
        empty.operator("pulumi", "destroy", "-s", stack, "--yes", "--skip-preview")
    for kind in ("instances", "volumes", "vpcs"):
        assert empty.tagged(kind, fleet="my-project") == []
    kept = {secret["Name"] for secret in empty.aws("secretsmanager", "list_secrets")["SecretList"]}
    assert "kubespoke/my-project/alpha/encryption" in kept
