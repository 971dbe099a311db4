"""Gathering, from a real etcd, API server and agents, and the emulator's Auto Scaling."""

import json
import os
import signal
from dataclasses import replace

import pytest

from agent.api.healer import launch_failure
from agent.api.healer.launch_failure import LaunchFailure
from control_plane.monitor.routing import topic_name
from infra.plan.names import LAUNCH_HOOK
from infra.plan.spec import CHANNEL
from infra.protocol.api_host import THROTTLED
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import cluster_hosts
from kubespoke.operations.clients.kubernetes import api_through
from kubespoke.operations.pools import nodes, pressure
from kubespoke.operations.status.asking import SILENT, Inquiry
from kubespoke.operations.status.gathering import gather
from kubespoke.operations.status.judgement import judge
from kubespoke.operations.status.refreshes import latest_refresh
from kubespoke.operations.status.report import report
from tests.component.addons import access_to
from tests.component.groups import Group
from tests.component.instances import as_instance
from tests.waiting import eventually

HELD = {"event": "healing", "state": "held", "reason": "etcd-down", "message": "m", "host": None}
# Loopback has no systemd. These print what its tools would.
TOOLS = {
    "systemctl": r"printf 'Id=kube-apiserver\nLoadState=loaded\nActiveState=active\nSubState=x\n'",
    "journalctl": "cat <<'END'\n"
    + json.dumps({"__REALTIME_TIMESTAMP": "1", "_COMM": "python3", "MESSAGE": json.dumps(HELD)})
    + "\nEND",
}


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(etcd_members=1)


@pytest.fixture(scope="module")
def machines(cluster):
    machines = dict(
        zip(("etcd-0", "events-etcd-0"), cluster.boot_etcd("etcd-0", "events-etcd-0"), strict=True)
    )
    machines["api"] = cluster.machine("api")
    machines["api"].boot_api()
    for name, machine in machines.items():
        role = name.removesuffix("-0")
        machine.host = replace(machine.host, spec=cluster.specs[name])  # with the channel
        machine.install()
        as_instance(cluster, machine, role, tags=cluster.plan.names.tags(name, role))
        machine.host.write("/etc/kubespoke/spec.json", cluster.specs[name].encode().decode())
        for tool, script in TOOLS.items():
            machine.host.write(f"/bin/{tool}", f"#!/bin/sh\n{script}\n", 0o755)
        root = machine.host.root
        machine.start_daemon(CHANNEL, f"--root={root}", PATH=f"{root}/bin:{os.defpath}")
    return machines


@pytest.fixture
def look(cluster, machines, monkeypatch):
    access = access_to(cluster, machines["api"])
    monkeypatch.setattr(nodes, "operator_api", lambda account, names: api_through(access))
    return lambda seconds=60: gather(cluster.account, cluster.plan, Inquiry(seconds))


def test_it_sees_members_healers_specs_and_instances_that_have_not_joined(cluster, machines, look):
    joined, absent = Group(cluster, cluster.plan.names.pool_group("work"), "node", 2).at_rest()
    unready = {"conditions": [{"type": "Ready", "status": "False", "message": "no network"}]}
    cluster.api(machines["api"], "/api/v1/nodes", {"metadata": {"name": joined}, "status": unready})
    machines["events-etcd-0"].host.write("/etc/kubespoke/spec.json", "an older one")

    shown = report(judge(look()))
    said = {each["code"]: each["message"] for each in shown["findings"]}
    assert (shown["stores"]["etcd"]["leader"], shown["stores"]["etcd"]["quorum"]) == (
        "etcd-0",
        True,
    )
    assert shown["stores"]["etcd"]["size_bytes"] > 0
    assert said["behind-spec"].endswith(f"runs on {cluster.plan.fleet}-alpha-events-etcd-0")
    assert said["healing-held"] == "healing is held (etcd-down): m"
    assert "it has no host" in said["monitor-down"]
    assert said["nodes-unready"].endswith(f"{joined}: no network")
    [unjoined] = shown["pools"]["work"]["not_joined"]
    assert (unjoined["id"], bool(unjoined["launched"])) == (absent, True)
    assert "has not reached the issuer" in unjoined["reason"]


def test_it_says_when_nobody_subscribes_to_the_alerts(cluster, look):
    sns = cluster.account.session.client("sns")
    topic = sns.create_topic(Name=topic_name(cluster.plan.names, "alerts"))["TopicArn"]
    assert look().unheard_topic == topic
    sns.subscribe(TopicArn=topic, Protocol="email", Endpoint="oncall@example.com")
    assert look().unheard_topic is None


def test_real_429s_are_traced_to_their_client_and_pause_scaling(cluster, machines):
    def call(path, body):
        return cluster.api(machines["api"], path, body)[0]

    assert pressure.throttling(cluster.account, cluster.plan) is None
    # The API answers with 429 an eviction that a disruption budget forbids.
    about, pods = {"name": "default"}, "/api/v1/namespaces/default/pods"
    call("/api/v1/namespaces/default/serviceaccounts", {"metadata": about})
    call(pods, {"metadata": about, "spec": {"containers": [{"name": "c", "image": "i"}]}})
    budget = {"metadata": about, "spec": {"minAvailable": 1, "selector": {}}}
    call("/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget)
    with api_through(access_to(cluster, machines["api"], "impatient")) as client:
        client.call("PATCH", f"{pods}/default/status", {"status": {"phase": "Running"}})
        for _ in range(pressure.STRAY + 1):
            client.if_there("POST", f"{pods}/default/eviction", {"metadata": about}, also=(429,))

    why = eventually(lambda: pressure.throttling(cluster.account, cluster.plan))
    assert why == "the API returns 429s, most of them to impatient"
    [host] = cluster_hosts(cluster.account, cluster.plan.names, ["api"])
    [client] = Channels(cluster.account).to(host).ask(THROTTLED, {"seconds": "600"})["clients"]
    assert (client["request"], client["count"]) == ("create pods/eviction", pressure.STRAY + 1)


def test_with_the_api_and_a_host_frozen_the_other_answers_are_kept(machines, look):
    frozen = [machines["api"].processes["kube-apiserver"], *machines["etcd-0"].processes.values()]

    def seen_in(seconds):
        seen = look(seconds)
        assert seen.stores["events-etcd"] != SILENT
        assert seen.stores["events-etcd"].has_quorum
        assert seen.stores["etcd"] != SILENT
        return seen

    for process in frozen:
        process.send_signal(signal.SIGSTOP)
    try:
        patience = iter([2, 10, 30])  # a busy machine needs more
        health = judge(eventually(lambda: seen_in(next(patience)), seconds=40))
    finally:
        for process in frozen:
            process.send_signal(signal.SIGCONT)
    assert {"no-quorum", "member-down", "api-down"} <= {each.code for each in health.problems()}


def test_why_a_new_host_did_not_start_outlives_it(new_cluster, monkeypatch, tmp_path):
    cluster = new_cluster(programs=False)
    names, s3 = cluster.plan.names, cluster.account.session.client("s3")
    group = Group(cluster, names.group("api"), "api", 1)
    group.at_rest()
    assert latest_refresh(cluster.account, names, "api") is None
    hook = {"AutoScalingGroupName": group.name, "LifecycleHookName": LAUNCH_HOOK}
    group.scaling.put_lifecycle_hook(
        **hook, LifecycleTransition="autoscaling:EC2_INSTANCE_LAUNCHING"
    )
    group.new_template()
    first = {"MinHealthyPercentage": 100, "MaxHealthyPercentage": 200}
    group.scaling.start_instance_refresh(AutoScalingGroupName=group.name, Preferences=first)
    [doomed] = eventually(lambda: group.ids("Pending:Wait"))
    assert latest_refresh(cluster.account, names, "api").failed_launch is None

    journal = {
        "units": [{"name": "kube-apiserver", "state": "activating", "restarts": 3}],
        "journal": [{"source": "kube-apiserver", "message": "Error: unknown flag: --x"}],
    }
    monkeypatch.setattr(launch_failure, "read_logs", lambda units, query: journal)
    LaunchFailure(s3=s3, bucket=cluster.bucket, host=doomed).report()
    group.scaling.complete_lifecycle_action(
        **hook, InstanceId=doomed, LifecycleActionResult="ABANDON"
    )
    refresh = latest_refresh(cluster.account, names, "api")
    assert "abandoned" in refresh.failed_launch
    assert refresh.last_words == f"On {doomed}, kube-apiserver: Error: unknown flag: --x"
