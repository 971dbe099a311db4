"""A fleet that the released kubespoke deployed is taken to this one, by the changelog's steps."""

import json
import subprocess
import sys
from base64 import b64decode
from pathlib import Path

import pytest

from sandbox.amis import DEBIAN
from sandbox.cloud.clients import OPERATOR_ARN
from tests.drills.etcd.stores import etcd, expect_no_changes, kubectl, losing_no_write
from tests.drills.jobs import IMAGE, build_image, jobs, pods_of, state
from tests.drills.kubespoke.test_rollout import rollout, states
from tests.drills.pods import ready_nodes
from tests.fleets import ROOT, edited
from tests.waiting import eventually

pytestmark = pytest.mark.slow

RELEASED = "d6c279d"
FLEET = {
    "clusters.beta": None,
    # That release knows neither key, so the upgrade brings every default add-on.
    "defaults.addons": None,
    "defaults.network_policy": None,
    "clusters.alpha.control_plane.api_servers": 2,
    "clusters.alpha.access": {OPERATOR_ARN: ["vision"]},
    "defaults.gang_scheduling": True,
    "defaults.image": DEBIAN[12],  # that release runs on no other
}
BUILD_SCHEDULER = "from infra.release.scheduler import *; scheduler_for('1.34.3').build()"


@pytest.fixture
def released(tmp_path):
    """Its command, in an installation of its own."""
    (tree := tmp_path / "released").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    uv = Path(sys.executable).with_name("uv")
    sync = ("sync", "--frozen", "--no-dev", "--quiet", "--python", sys.executable)
    subprocess.run([uv, *sync], cwd=tree, check=True)
    # The sandbox has no uplink, and `up` stocks the cache only for this version.
    subprocess.run([tree / ".venv/bin/python", "-c", BUILD_SCHEDULER], cwd=tree, check=True)
    return tree / ".venv/bin/kubespoke"


def test_a_released_fleet_is_rolled_out_to_this_version_and_loses_nothing(
    empty, released, tmp_path
):
    def containers():
        return [pod["status"]["containerStatuses"] for pod in pods_of(empty, "train")]

    def secret():
        return b64decode(kubectl(empty, "get", "secret", "kept", "-o=jsonpath={.data.word}"))

    def volumes():
        return {each["VolumeId"] for each in empty.tagged("volumes", role="etcd")}

    empty.cwd = project = tmp_path / "research"
    subprocess.run([released, "init", project], check=True)
    edited(project, FLEET)
    empty.run("up")
    assert "kubespoke-logs" not in empty.on("demo-alpha-etcd-0", "ls", "/etc/systemd/system")
    build_image(empty)
    kubectl(empty, "create", "secret", "generic", "kept", "--from-literal=word=old")
    submit = ("job", "submit", "alpha", "train", f"--image={IMAGE}", "--nodes=2", "--env=A=b")
    empty.operator(released, *submit, "--", "sleep", "7200")
    eventually(lambda: state(empty, "train") == "Running", seconds=240, interval=1)
    backup = json.loads(empty.operator(released, "etcd", "backup", "alpha", "--json"))["name"]
    before = containers(), set(ready_nodes(empty, "alpha")), volumes()

    (project / ".venv").unlink()
    subprocess.run([empty.program, "init", "."], cwd=project, check=True)
    with losing_no_write(empty):
        events = rollout(empty, "--soak=0", "--allow-downtime", "--yes")
    assert states(events)["alpha"] == "done"
    assert (containers(), set(ready_nodes(empty, "alpha")), volumes()) == before
    assert secret() == b"old"
    expect_no_changes(empty)
    empty.operator("kubespoke", "kubeconfig", "alpha", "--context=mapped")
    assert "vision" in empty.kubectl("mapped", "auth", "whoami")
    audit = ("kubespoke", "audit", "alpha", "--user=aws:")
    eventually(lambda: "selfsubjectreviews" in empty.operator(*audit), seconds=90, interval=5)

    kubectl(empty, "delete", "secret", "kept")
    etcd(empty, "restore", backup, "--yes")
    assert secret() == b"old"
    eventually(lambda: empty.operator("kubespoke", "status", "alpha"), seconds=240, interval=5)
    assert containers() == before[0]
    assert (jobs(empty)["train"]["state"], jobs(empty)["train"]["failures"]) == ("Running", 0)
