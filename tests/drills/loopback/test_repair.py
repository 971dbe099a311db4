"""The real controllers, scheduler and health daemon, on simulated nodes that fail."""

import json
import time
from contextlib import nullcontext

import pytest
from kubernetes.client import ApiException
from typer.testing import CliRunner

from benchmarks.faulty_nodes import faulty_nodes
from benchmarks.node_health import health_daemon
from benchmarks.restarts import KERNEL_LINES
from infra.errors import BadInputError
from infra.plan import ports
from infra.protocol.config_maps import NAMESPACE
from infra.protocol.health import Fault, Remedy, Report
from infra.protocol.repair import POLICIES, Policy
from kubespoke.cli import app
from kubespoke.cli import node as node_command
from kubespoke.operations.clients.kubernetes import api_through, path
from tests.component.addons import access_to
from tests.component.gangs import gang_plane
from tests.component.loopback import request
from tests.drills.loopback.test_jobs import job, reaches, submit, why
from tests.waiting import eventually

THRESHOLD = 2


@pytest.fixture(scope="module")
def running(account, tmp_path_factory):
    with gang_plane(account, tmp_path_factory.mktemp("repair")) as plane, plane.scheduler():
        policy = {"data": {"gpu": Policy(spares=1).encode()}}
        plane.objects.call("PATCH", path("configmaps", NAMESPACE, POLICIES), policy)
        plane.api.start("kubespoke-jobs")
        flags = (f"--threshold={THRESHOLD}", "--interval=1")
        with faulty_nodes(plane, 4, *flags, own_signals=True) as plane.hardware:
            yield plane


@pytest.fixture
def plane(running, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(running.researcher))
    monkeypatch.setenv("KUBESPOKE_FLEET", str(running.fleet))
    signed_in = nullcontext((running.plan, running.objects))
    monkeypatch.setattr(node_command, "_api", lambda *_: signed_in)
    spare()
    yield running
    running.clear()
    eventually(lambda: not running.hardware.members)
    for unit in ("kubespoke-jobs", "kubespoke-repair"):
        assert "Traceback" not in running.api.journal(unit)


def node(verb, *arguments):
    return CliRunner().invoke(app, ["node", verb, "alpha", *arguments], catch_exceptions=False)


def states():
    listed = json.loads(node("list", "--json").stdout)
    return {each["id"]: each["state"] for each in listed if each["state"] != "gone"}


def history(name):
    return [each["state"] for each in json.loads(node("history", name, "--json").stdout)]


def spare():
    def at_rest():
        seen = states()
        assert sorted(seen.values()) == ["ready"] * 3 + ["spare"], seen
        return next(name for name in seen if seen[name] == "spare")

    return eventually(at_rest)


def metrics(plane):
    return request(f"http://{plane.api.host.address}:{ports.REPAIR_METRICS}/metrics")[1]


def members(plane, name, attempt):
    def started():
        found = plane.hardware.of_job(name)
        return len(found) == 3 and all(attempt in each.started for each in found) and found

    return eventually(started)


def test_a_lost_rank_goes_to_the_spare_ahead_of_a_waiting_job_and_the_spare_comes_back(plane):
    submit("llm", 3, "--launcher=torchrun", "--retries=0")
    before, kept_free = members(plane, "llm", 1), spare()
    submit("eager", 1, "--priority=high")
    eventually(lambda: "1 is kept for jobs that lose a node" in why("eager", "held")[0])

    plane.hardware.log(broken := before[1].node, KERNEL_LINES["gpu"])
    after = members(plane, "llm", 2)
    assert (after[0], after[1].node, after[2]) == (before[0], kept_free, before[2])
    reaches("llm", state="Running", restarts=1, failures=0)
    assert f"llm-1 lost its node {broken} (Xid79: NVRM" in job("why", "llm").stdout
    assert spare() not in (broken, kept_free)
    assert plane.hardware.terminated == [broken]
    eventually(lambda: history(broken) == ["draining", "replacing", "gone"])
    reaches("eager", state="Waiting")


def test_no_successor_starts_until_a_silent_member_is_fenced(plane):
    submit("llm", 3, "--launcher=torchrun", "--retries=0", "--grace-period=1s")
    before = members(plane, "llm", 1)
    plane.hardware.hang(silent := before[2].node)
    plane.hardware.exit(before[0], 1)  # as its peers do
    why("llm", "restarting")
    assert node("drain", silent, "--yes", "--no-wait").exit_code == 0
    assert f"until llm-2 has surely stopped on {silent}" in why("llm", "fencing")[0]
    time.sleep(2)
    assert plane.get("pods", "llm-2")["metadata"]["uid"] == before[2].uid
    assert node("replace", silent, "--yes", "--no-wait").exit_code == 0
    assert members(plane, "llm", 2)[:2] == before[:2]
    reaches("llm", state="Running", failures=0)


def test_a_jobs_own_crash_repairs_nothing(plane):
    submit("llm", 3, "--launcher=torchrun")
    before, past = members(plane, "llm", 1), states()
    plane.hardware.exit(before[1], 3)
    assert members(plane, "llm", 2) == before
    reaches("llm", failures=1, reason="llm-1 exited with code 3")
    assert states() == past


def test_an_operator_takes_each_step_by_hand(plane):
    submit("llm", 3)
    busy = members(plane, "llm", 1)[0].node
    with pytest.raises(BadInputError, match="runs default/llm-0, which a test would disturb"):
        node("test", busy)
    assert "which ends default/llm-0?" in node("drain", busy).stdout
    assert node("drain", busy, "--yes").stdout.endswith(f"{busy}: drained\n")
    reaches("llm", state="Running", restarts=1, failures=0)

    second = members(plane, "llm", 2)[1].node
    node("drain", second, "--yes")
    assert "keeps 2 nodes, and waits for 1 more" in why("llm", "node-missing")[0]
    for line in (
        'job_nodes_missing{name="llm",namespace="default"} 1',
        'spares_missing{pool="gpu"} 1',
        'nodes{pool="gpu",state="drained"} 2',
        'node_faults{pool="gpu",reason="Requested"} 2',
    ):
        eventually(lambda line=line: f"kubespoke_{line}" in metrics(plane))
    assert node("test", busy).exit_code == 0
    assert members(plane, "llm", 3)[1].node == busy
    assert (node("reboot", second).exit_code, plane.hardware.rebooted[-1]) == (0, second)
    with pytest.raises(BadInputError, match="there is no node"):
        node("drain", "../pods")


def test_the_daemon_speaks_on_change_only_and_a_harmless_xid_changes_nothing(plane, tmp_path):
    name = next(name for name in states() if not history(name))
    with health_daemon(plane, name, tmp_path) as host:
        for line in ("NVRM: Xid (PCI:0000:53:00): 31, pid=1, name=python", "NVRM: Xid (\0"):
            host.log(line)
        eventually(lambda: "harmless-xid" in host.journal)
        assert (host.journal.count('"reported"'), history(name)) == (1, [])
        host.log(KERNEL_LINES["hbm"])
        eventually(lambda: host.journal.count('"reported"') > 1)
    eventually(lambda: history(name)[:3] == ["draining", "rebooting", "testing"])
    assert plane.hardware.rebooted[-1] == name


def test_a_node_cannot_get_another_repaired_or_lift_its_own_taint(plane):
    own, other = spare(), next(name for name, state in states().items() if state == "ready")
    report = Report(boot="first", fault=Fault(reason="Xid79", message="m", remedy=Remedy.REPLACE))
    attempts = {
        f"{other}/status": report.as_status(),
        other: {"metadata": {"annotations": {"kubespoke.io/request": "replace"}}},
        own: {"spec": {"taints": []}},
    }
    access = access_to(plane.cluster, plane.api, f"system:node:{own}", ["system:nodes"])
    with api_through(access) as client:
        for name, patch in attempts.items():
            with pytest.raises(ApiException, match="is not allowed to modify"):
                client.call("PATCH", path("nodes", name=name), patch)


def test_a_fault_of_half_the_pool_halts_repair(plane):
    def repairs():
        return len(plane.hardware.rebooted + plane.hardware.terminated)

    before, names = repairs(), list(states())[:2]
    for name in names:
        plane.hardware.log(name, KERNEL_LINES["gsp"])
    eventually(lambda: 'kubespoke_repair_halted{pool="gpu",reason="Xid119"}' in metrics(plane))
    time.sleep(3 * THRESHOLD)
    assert (states()[names[1]], repairs() <= before + 1) == ("faulty", True)
