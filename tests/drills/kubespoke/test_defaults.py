"""The project that `init` writes, on upstream's binaries."""

import json
import subprocess

import pytest

from sandbox.amis import DEBIAN
from tests.drills.defaults import use_built_mirror
from tests.drills.jobs import IMAGE, build_image, job, jobs, pods_of, state, submit
from tests.drills.pods import ready_nodes
from tests.drills.spokes.addons.test_ordinary import (
    a_host_port_works_where_an_administrator_allows_it,
    coredns_answers_on_port_53_of_its_pods,
    kubectl_top_works,
)
from tests.waiting import eventually

# It greets from each of the job's pods, and then waits to be told to end.
GREET = """
while read -r address _; do ssh -n "$address" 'echo hello from $(cat /etc/hostname)'
done <"$KUBESPOKE_HOSTFILE"
until [ -e /tmp/done ]; do sleep 1; done
"""
JOBS_PROGRAM = """
import pulumi, pulumi_kubernetes
from spokes import TrainingJob

alpha = pulumi_kubernetes.Provider("alpha", context="alpha")
if word := pulumi.Config().get("word"):
    command = ["sh", "-c", f"echo {word}; exec sleep 3600"]
    TrainingJob("llm", cluster="alpha", provider=alpha, image="%s", command=command, nodes=2)
"""


@pytest.fixture
def fleet(empty, tmp_path):
    empty.cwd = project = tmp_path / "research"
    subprocess.run([empty.program, "init", project], check=True)
    fleet = project / "fleet.yaml"
    text = fleet.read_text().replace("ami-00000000000000000", DEBIAN[13])
    fleet.write_text(text.replace("min: 0, max: 480", "min: 2, max: 2"))
    checked = subprocess.check_output([empty.program, "check", "--json"], cwd=project)
    assert json.loads(checked)["notes"] == []
    return fleet


def test_a_new_project_runs_gangs_on_a_supported_kubernetes(empty, fleet):
    use_built_mirror(empty, fleet)
    empty.run("up")
    build_image(empty)
    runs_what_we_recommend(empty)
    kubectl_top_works(empty)
    every_node_reads_policies_from_the_cache(empty)
    a_host_port_works_where_an_administrator_allows_it(empty)
    coredns_answers_on_port_53_of_its_pods(empty)
    two_jobs_that_want_every_node_take_turns(empty)
    a_job_restarts_in_place_around_a_hung_kubelet(empty)
    a_failed_boot_says_why_on_the_console(empty)


@pytest.mark.slow
def test_it_does_so_on_the_current_pulumi_with_its_own_provider(empty, fleet, tmp_path):
    empty.run("up", "--build")
    build_image(empty)
    assert empty.operator("pulumi", "version").strip() == "v3.277.0"
    runs_what_we_recommend(empty)
    two_jobs_that_want_every_node_take_turns(empty)
    a_training_job_is_created_changed_and_deleted(empty, tmp_path / "jobs")


def runs_what_we_recommend(sandbox):
    assert '"gitVersion": "v1.37.3"' in sandbox.kubectl("alpha", "get", "--raw", "/version")
    for node in ready_nodes(sandbox, "alpha").values():
        about = node["status"]["nodeInfo"]
        assert about["osImage"].startswith("Debian GNU/Linux 13")
        assert (about["kubeletVersion"], about["containerRuntimeVersion"]) == (
            "v1.37.3",
            "containerd://2.3.8",
        )
    member = sandbox.hosts(role="etcd")[0]["id"]
    assert '"version":"3.6.18"' in sandbox.on(
        member, "etcdctl-local", "endpoint", "status", "-w=json"
    )
    eventually(lambda: sandbox.operator("kubespoke", "status", "alpha"), seconds=240, interval=5)
    sandbox.up("alpha.addons", "--expect-no-changes")


def every_node_reads_policies_from_the_cache(sandbox):
    """To stop packets takes a kernel with nft_queue: see tests/drills/vm."""
    pods = (
        "-n=kube-system",
        "logs",
        "-l=app.kubernetes.io/name=kube-network-policies",
        "--tail=-1",
    )
    eventually(lambda: sandbox.kubectl("alpha", *pods).count("Policy engine is ready") == 2)


def two_jobs_that_want_every_node_take_turns(sandbox):
    def running():
        return [name for name, each in jobs(sandbox).items() if each["state"] == "Running"]

    def finish(name):
        greetings = [f"hello from {name}-{rank}" for rank in range(2)]
        eventually(lambda: job(sandbox, "logs", name).splitlines() == greetings, interval=1)
        sandbox.kubectl("alpha", "exec", f"{name}-0", "--", "touch", "/tmp/done")
        eventually(lambda: state(sandbox, name) == "Succeeded", interval=1)

    for name in "ab":
        submit(sandbox, name, 2, GREET)
    [first] = eventually(running, seconds=240, interval=1)
    [second] = set("ab") - {first}
    eventually(lambda: f"2 are held by job {first}" in job(sandbox, "why", second, succeeds=False))
    assert [pod["spec"].get("nodeName") for pod in pods_of(sandbox, second)] == [None, None]
    finish(first)
    eventually(lambda: running() == [second], seconds=120, interval=1)
    finish(second)
    assert {each["failures"] for each in jobs(sandbox).values()} == {0}


def a_job_restarts_in_place_around_a_hung_kubelet(sandbox):
    def greeted(attempts):
        eventually(
            lambda: job(sandbox, "logs", "c").count("from c-1") == attempts, seconds=240, interval=2
        )

    submit(sandbox, "c", 2, GREET)
    greeted(1)
    first, second = pods_of(sandbox, "c")
    assert (
        job(sandbox, "exec", "c", "--rank=1", "--", "ssh", "c-0", "cat", "/etc/hostname") == "c-0\n"
    )
    sandbox.on(node := second["spec"]["nodeName"], "systemctl", "stop", "kubelet")
    greeted(2)  # on the same node, after its reboot, as this pool has no other
    assert (
        pods_of(sandbox, "c")[0]["status"]["containerStatuses"]
        == first["status"]["containerStatuses"]
    )
    assert f"c-1 lost its node {node} (KubeletHung" in job(sandbox, "why", "c")
    assert "rebooting" in sandbox.operator("kubespoke", "node", "history", "alpha", node)
    assert jobs(sandbox)["c"]["failures"] == 0
    job(sandbox, "delete", "c", "--yes")


def a_training_job_is_created_changed_and_deleted(sandbox, project):
    def pulumi(*arguments):
        return sandbox.operator("pulumi", "-C", project, *arguments)

    project.mkdir()
    settings = (sandbox.cwd / "Pulumi.yaml").read_text()
    (project / "Pulumi.yaml").write_text(settings.replace('"research"', "jobs"))
    (project / ".venv").symlink_to(sandbox.cwd / ".venv")
    (project / "__main__.py").write_text(JOBS_PROGRAM % IMAGE)
    pulumi("stack", "init", "jobs")
    for word in ("first", "second"):
        pulumi("up", "--yes", f"--config=word={word}")
        eventually(lambda word=word: job(sandbox, "logs", "llm") == f"{word}\n", seconds=120)
    pulumi("up", "--yes", "--skip-preview", "--expect-no-changes")
    pulumi("destroy", "--yes", "--skip-preview")
    assert "llm" not in jobs(sandbox)
    assert pods_of(sandbox, "llm") == []


def a_failed_boot_says_why_on_the_console(sandbox):
    def console():
        return sandbox.aws("ec2", "get_console_output", InstanceId=node, Latest=True)["Output"]

    node = sandbox.hosts(role="node")[0]["id"]
    assert "kubelet[" not in console()
    spoil = """sed -i 's/"spec_sha256": "/&0/' /etc/kubespoke/references.json"""
    sandbox.on(node, "sh", "-c", f"{spoil}; rm -r /opt/kubespoke/agent")
    sandbox.on(node, "systemctl", "restart", "--no-block", "kubespoke-boot")
    eventually(lambda: "does not match its checksum" in console(), interval=1)
