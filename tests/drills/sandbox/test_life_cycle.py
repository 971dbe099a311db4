"""`down` leaves nothing, however the sandbox ended."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.waiting import eventually

ONLY_BETA = {"clusters.alpha": None}


def traces(driver):
    """All that a sandbox could leave on the machine."""
    token = json.loads((driver.state / "kubespoke-sandbox.json").read_text())["token"]
    groups = list(Path("/sys/fs/cgroup").rglob(f"kubespoke-{token}"))
    members = (file.read_text().split() for group in groups for file in group.rglob("cgroup.procs"))
    pids = {int(pid) for listed in members for pid in listed}
    supervisor = psutil.Process(json.loads((driver.state / "running.json").read_text())["pid"])
    family = [supervisor, *supervisor.children(recursive=True)]
    processes = [p for p in psutil.process_iter() if p.pid in pids or p in family]

    def remaining():
        backing = Path("/sys/block").glob("loop*/loop/backing_file")
        found = {
            "processes": [p for p in processes if p.is_running() and p.status() != "zombie"],
            "cgroups": [group for group in groups if group.exists()],
            "devices": [file for file in backing if str(driver.state) in file.read_text()],
            "mounts": str(driver.state) in Path("/proc/self/mountinfo").read_text(),
            "files": driver.state.exists(),
        }
        return {kind for kind, left in found.items() if left}

    return supervisor, remaining


def machine_network():
    return sorted(psutil.net_if_stats()), sorted(Path("/run/netns").glob("*"))


@pytest.mark.slow
def test_down_after_ctrl_c_and_a_crash_leaves_nothing(empty):
    network = machine_network()
    with empty.editing(ONLY_BETA):
        up = empty.start(
            "up",
            "-f",
            empty.fleet,
            start_new_session=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        mounted = ("demo-beta-etcd-0", "mountpoint", "/var/lib/etcd")
        eventually(lambda: empty.on(*mounted), seconds=400, interval=1)
        os.killpg(up.pid, signal.SIGINT)
        assert "Traceback" not in up.communicate(timeout=120)[0]

    empty.run("fault", "freeze", "demo-beta-events-etcd-0")
    left_running = empty.start("exec", "--", "sleep", "600")
    supervisor, remaining = traces(empty)
    assert remaining() == {"processes", "cgroups", "devices", "files"}
    supervisor.kill()

    assert empty.run("down") == "The sandbox is gone.\n"
    assert remaining() == set()
    assert left_running.wait(timeout=30) != 0
    assert machine_network() == network
    assert empty.run("down") == "No sandbox is running.\n"


def test_a_frozen_host_answers_nothing_until_it_is_thawed(demo):
    health = ("demo-alpha-etcd-0", "sh", "-c", "etcdctl-local endpoint health --cluster 2>&1; true")
    demo.run("fault", "freeze", "demo-alpha-etcd-2")
    try:
        eventually(lambda: demo.on(*health).count("is healthy") == 2)
    finally:
        demo.run("fault", "thaw", "demo-alpha-etcd-2")
    eventually(lambda: demo.on(*health).count("is healthy") == 3)


def test_exec_passes_input_and_exit_code_but_none_of_the_callers_credentials(demo):
    assert demo.operator("sh", "-c", "cat; exit 7", stdin="typed", succeeds=False) == "typed"
    assert demo.exit_code == 7
    environment = demo.operator("env", prefix=("env", "AWS_PROFILE=real", "KUBECONFIG=/real"))
    assert "=real" not in environment
    assert "=/real" not in environment
    assert "no running host is nobody" in demo.on("nobody", "true", succeeds=False)
    assert demo.exit_code == 2
