"""A Node that is gone, with a real API server. Scripts stand in for the journal and systemd."""

import json
import os
from types import SimpleNamespace

import pytest

from agent.node import metadata, registration
from infra.plan.names import POOL_LABEL
from kubespoke.operations.clients.hosts import cluster_hosts
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.clients.kubernetes import api_through
from kubespoke.operations.etcd import lost_nodes, restore
from tests.component.addons import access_to
from tests.component.groups import Group

NODE = "i-0123456789abcdef0"
COMPLAINT = (
    'E1229 kubelet_node_status.go:474] "Error updating node status, will retry" '
    f'err="error getting node \\"{NODE}\\": CAUSE"'
)
MISSING = COMPLAINT.replace("CAUSE", f'nodes \\"{NODE}\\" not found')
OUTAGE = COMPLAINT.replace("CAUSE", "dial tcp 10.0.0.1:443: connect: connection refused")
STARTING = (
    f'E1229 "Failed to get node when trying to set owner ref" err="nodes \\"{NODE}\\" not found"'
)


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster(etcd_members=1)


@pytest.fixture(scope="module")
def server(cluster):
    cluster.boot_etcd("etcd-0", "events-etcd-0")
    (machine := cluster.machine("api")).boot_api()
    return machine


@pytest.fixture
def restarts(cluster, server, tmp_path, monkeypatch):
    """Whether a node whose kubelet has logged that line restarts it."""

    def write(name, text):
        (file := tmp_path / name).write_text(text)
        file.chmod(0o700)
        return str(file)

    def attend(line, name=NODE, port=6443, state="InService"):
        issued = cluster.certificate(f"system:node:{name}", "system:nodes")
        user = {
            "client-certificate": write("crt", issued.certificate),
            "client-key": write("key", issued.key),
        }
        api = {
            "server": f"https://{server.host.address}:{port}",
            "certificate-authority": write("ca", cluster.keyring.bundle("kubernetes-ca")),
        }
        write("kubeconfig", json.dumps({"clusters": [{"cluster": api}], "users": [{"user": user}]}))
        write("journalctl", f"#!/bin/sh\ncat {write('journal', line)}\n")
        write("systemctl", f'#!/bin/sh\necho "$@" >>{write("orders", "")}\n')
        monkeypatch.setattr(metadata, "metadata", {"autoscaling/target-lifecycle-state": state}.get)
        registration.attend(name, tmp_path / "kubeconfig")
        return (tmp_path / "orders").read_text() == "try-restart kubelet\n"

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setattr(registration, "JITTER_SECONDS", 0)
    return attend


def test_a_kubelet_is_restarted_only_if_the_api_itself_says_that_its_node_is_gone(
    cluster, server, restarts
):
    assert restarts(MISSING)
    assert not restarts(MISSING, port=1)
    assert cluster.api(server, "/api/v1/nodes", {"metadata": {"name": "i-back"}})[0] == 201
    assert not restarts(MISSING, name="i-back")


def test_a_node_that_is_being_terminated_stays_out(restarts):
    assert not restarts(MISSING, state="Terminated")


@pytest.mark.parametrize("line", [OUTAGE, STARTING])
def test_a_kubelet_that_is_cut_off_or_still_registering_is_left_alone(restarts, line):
    with pytest.raises(SystemExit, match="stopped following"):  # it read on, to the end
        restarts(line)


def test_a_restore_creates_the_node_of_each_running_kubelet_that_would_stay_out(
    cluster, server, monkeypatch
):
    [pool], names, noted = cluster.plan.pools, cluster.plan.names, []
    group = Group(cluster, names.pool_group(pool.name), "node", 6)
    known, older, newer, booting, silent, ending = group.at_rest()
    hosts = cluster_hosts(cluster.account, names, ["node"])
    group.scaling.terminate_instance_in_auto_scaling_group(
        InstanceId=ending, ShouldDecrementDesiredCapacity=True
    )
    assert cluster.api(server, "/api/v1/nodes", {"metadata": {"name": known}})[0] == 201
    active = {older: ["kubelet"], ending: ["kubelet"], booting: []}
    active[newer] = ["kubelet", "kubespoke-registration"]

    def channel(host):
        if host.id == silent:
            raise UnavailableError("no answer")
        units = [{"name": name, "state": "active"} for name in active[host.id]]
        return SimpleNamespace(ask=lambda *_, **__: {"units": units})

    care = SimpleNamespace(
        account=cluster.account,
        plan=cluster.plan,
        instances=SimpleNamespace(hosts=lambda role: hosts),
        channels=SimpleNamespace(to=channel),
        step=print,
        reporter=SimpleNamespace(note=noted.append),
    )
    monkeypatch.setattr(
        lost_nodes, "operator_api", lambda *_: api_through(access_to(cluster, server))
    )
    restore._bring_back_nodes(care)
    listed = json.loads(cluster.api(server, f"/api/v1/nodes?labelSelector={POOL_LABEL}")[1])
    [node] = listed["items"]
    assert node["metadata"]["labels"] == {"kubernetes.io/hostname": older, **pool.labels}
    assert node["spec"]["providerID"] == f"aws:///{pool.zone}/{older}"
    [note] = noted
    assert f"1 of its nodes may not register again:\n  {silent}: no answer" in note
