"""Rollouts of the demo fleet, with real hosts."""

import json
import subprocess
from contextlib import contextmanager

import pytest

from tests.drills.pods import ready_nodes, servers, start_servers
from tests.drills.traffic import steady_client
from tests.fleets import edited

pytestmark = pytest.mark.slow

FLAGS = "defaults.control_plane.api_server_flags"
# With one port to give, the API answers 500 to a Service that needs two.
TWO_PORTS = """
for _ in $(seq 3000); do
  kubectl --context beta --request-timeout=5s create service nodeport two --tcp=1 --tcp=2
  kubectl --context beta --request-timeout=5s delete service two
  read -t 0.5; [ $? -gt 128 ] || break
done >/dev/null 2>&1
"""


def rollout(driver, *arguments, code=0):
    """Its events. Not through `driver.run`, whose patience is for one command's work."""
    command = ("exec", "--", "kubespoke", "rollout", "--json", *arguments)
    with driver.start(*command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        printed = process.communicate(timeout=3600)[0]
    assert process.returncode == code, printed[-4000:]
    return list(map(json.loads, printed.splitlines()))


def states(events):
    return {each["stack"]: each["state"] for each in events[-1]["stacks"]}


def stored(driver, cluster):
    files = sorted(driver.state.glob(f"pulumi/backend/.pulumi/stacks/*/{cluster}.*json"))
    assert len(files) == 2
    return [file.read_bytes() for file in files]


@contextmanager
def asking_for_two_ports(driver):
    with driver.start("exec", "--", "bash", "-c", TWO_PORTS, stdin=subprocess.PIPE):
        yield


def test_a_rollout_that_changes_nothing_passes_every_gate(demo):
    before = stored(demo, "alpha")
    events = rollout(demo, "--soak=0")
    assert states(events) == dict.fromkeys(("hub", "beta", "alpha"), "unchanged")
    assert [e["stack"] for e in events if e.get("stage") == "gate"] == ["beta", "alpha"]
    assert stored(demo, "alpha") == before


@pytest.mark.parametrize(
    ("flags", "gate", "figures"),
    [
        ({"no-such-flag": "true"}, "refresh", "unknown flag"),
        ({"service-node-port-range": "30000-30000"}, "5xx", "% of requests"),
    ],
    ids=["no-start", "5xx"],
)
def test_a_bad_change_stops_at_the_canary_and_is_taken_back(demo, flags, gate, figures):
    alpha, settings = stored(demo, "alpha"), ("pulumi", "stack", "output", "settings", "-s", "beta")
    old = json.loads(demo.operator(*settings))
    with demo.editing({FLAGS: flags}), asking_for_two_ports(demo):
        for _ in range(2):
            events = rollout(demo, "--soak=60s", code=1)
            assert states(events) == {"hub": "unchanged", "beta": "failed", "alpha": "untouched"}
            beta = events[-1]["stacks"][1]
            assert any(f["gate"] == gate and figures in f["message"] for f in beta["faults"]), beta
            assert "back on its last good settings" in beta["message"]
            assert json.loads(demo.operator(*settings)) == old
            assert stored(demo, "alpha") == alpha
    demo.operator("kubespoke", "status", "beta")


def test_going_back_keeps_a_role_that_came_with_the_bad_flag_until_a_person_agrees(demo):
    ada, settings = "arn:aws:iam::123456789012:role/Ada", ("pulumi", "stack", "output", "settings")
    edits = {FLAGS: {"no-such-flag": "true"}, "clusters.beta.access": {ada: ["vision"]}}
    with demo.editing(edits):
        [beta] = rollout(demo, "--only=beta", "--soak=0", "--yes", code=1)[-1]["stacks"]
        assert "healthy, but keeps the edits" in beta["message"]
        kept = demo.operator(*settings, "-s", "beta")
        assert (ada in kept, "no-such-flag" in kept) == (True, False)
        assert states(rollout(demo, "--rollback=beta", code=1)) == {"beta": "failed"}
        assert states(rollout(demo, "--rollback=beta", "--yes")) == {"beta": "rolled-back"}
    assert ada not in demo.operator(*settings, "-s", "beta")


def test_a_rollout_killed_in_wave_2_finishes_without_replacing_wave_1_again(demo):
    old = demo.settled("alpha")
    # The shell becomes the rollout, so the number that it prints is the rollout's own.
    command = ("exec", "--", "sh", "-c", "echo $$; exec kubespoke rollout --json --soak=0")
    try:
        with demo.editing({FLAGS: {"event-ttl": "2h"}}):
            with demo.start(*command, stdout=subprocess.PIPE) as first:
                pid, events = first.stdout.readline().strip(), map(json.loads, first.stdout)
                assert any((e.get("stack"), e.get("stage")) == ("alpha", "up") for e in events)
                refusal = demo.operator("kubespoke", "rollout", succeeds=False)
                assert f"process {pid}" in refusal
                demo.operator("sh", "-c", f"kill -KILL {pid}")
            canary = demo.settled("beta")
            events = rollout(demo, "--soak=0")
            assert states(events) == {"hub": "unchanged", "beta": "unchanged", "alpha": "done"}
            assert demo.settled("beta") == canary
            demo.settled("alpha", without=old)
    finally:
        rollout(demo, "--soak=0")


def test_an_upgrade_goes_wave_by_wave_with_no_failed_request_and_then_beta_is_destroyed(empty):
    edited(empty.directory, {"defaults.kubernetes": "1.33.4"})
    empty.run("up", "-f", empty.fleet)
    start_servers(empty, "alpha", {"steady": min(ready_nodes(empty, "alpha"))})
    [before] = servers(empty, "alpha")
    edited(empty.directory, {})
    with steady_client(empty, "alpha") as traffic:
        events = rollout(empty, "--soak=20s")
    order = [(e["stack"], e["stage"]) for e in events if e.get("stage") in ("up", "done")]
    assert order == [(name, stage) for name in ("beta", "alpha") for stage in ("up", "done")]
    for cluster in ("beta", "alpha"):
        assert '"gitVersion": "v1.34.3' in empty.kubectl(cluster, "get", "--raw", "/version")
    assert traffic.failures() == []
    [after] = servers(empty, "alpha")
    assert after["status"]["containerStatuses"] == before["status"]["containerStatuses"]

    left = json.loads(empty.operator("kubespoke", "destroy", "beta", "--json", stdin="beta\n"))
    assert {each["kind"] for each in left["left"]} == {"bucket", "secret"}
    assert json.loads(empty.operator("kubespoke", "etcd", "backups", "beta", "--json"))["backups"]
    for kind in ("instances", "volumes", "vpcs"):
        assert empty.tagged(kind, cluster="beta") == []
    empty.operator("kubespoke", "status", "alpha")
