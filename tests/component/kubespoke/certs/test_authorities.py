"""Rotation and renewal on the agent's own daemons: an issuer, a node and their channels."""

import json
import ssl
from datetime import timedelta
from types import SimpleNamespace

import pytest

from agent.api.shared_keys import install_shared_keys
from agent.boot import joining
from agent.boot.leaves import read_leaf
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import common_name_of
from infra.keys.orders import CERTIFICATES
from infra.plan.spec import CHANNEL
from kubespoke.operations.certs import uptake
from kubespoke.operations.channel import channel_to
from kubespoke.operations.hosts import cluster_hosts
from kubespoke.operations.joins import latest_joins
from kubespoke.operations.lock import Lock, LockedError, operator_lock
from tests.component.instances import ISSUER, joiner, launch, role_keys, start_issuer
from tests.component.loopback import request
from tests.component.people import sign_in
from tests.component.supervised import Supervised, age, certs, keyring, renew, rotate

CA = "kubernetes-ca"


@pytest.fixture(scope="module")
def plane(new_cluster, tmp_path_factory):
    cluster = new_cluster(programs=False)
    server = start_issuer(cluster)
    install_shared_keys(server.host)
    node = joiner(cluster, server)
    keys = role_keys(cluster, cluster.plan.names.role("node"), node.host.instance_id)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(joining, "JITTER_SECONDS", 0)
        sign_in(patch, tmp_path_factory.mktemp("home"), keys)
        node.install()
        supervised = Supervised(node, [], None)
    api = Supervised(server, [ISSUER], server.start_daemon)
    return SimpleNamespace(cluster=cluster, api=api, node=supervised, node_keys=keys)


def issuer_answers(plane, bundle):
    tls = ssl.create_default_context(cadata=bundle)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    return request(f"https://{plane.api.host.address}:8443/healthz", tls=tls)[0] == 200


def listing(plane, exit_code=0):
    return json.loads(certs(plane.cluster, "alpha", "--json", exit_code=exit_code))["clusters"][
        "alpha"
    ]


def hosts(plane, role):
    return cluster_hosts(plane.cluster.account, plane.cluster.plan.names, [role])


def test_an_operator_reads_how_a_join_ended_over_the_channel(plane):
    joins = latest_joins(plane.cluster.account, hosts(plane, "api"), seconds=30)
    assert joins[plane.node.host.instance_id].granted


def test_a_new_ca_takes_over_though_each_stage_is_interrupted_and_old_clients_keep_working(
    plane, monkeypatch
):
    before, check = keyring(plane.cluster).bundle(CA), Lock.check
    # The lock is checked before each step. Each run gets one step further than the last.
    steps = SimpleNamespace(left=0)

    def interrupting(lock):
        if steps.left == 0:
            raise InterruptedError
        steps.left -= 1
        check(lock)

    monkeypatch.setattr(Lock, "check", interrupting)
    monkeypatch.setattr("kubespoke.operations.lock.RENEW_SECONDS", 3600)
    for stage in ("trust", "use", "drop"):
        for allowed in range(20):
            steps.left = allowed
            try:
                rotate(plane.cluster, CA, stage)
                break
            except InterruptedError:
                assert issuer_answers(plane, before)
        assert 3 < allowed < 19
    [new] = keyring(plane.cluster).keys(CA)
    assert new.certificate != before
    assert issuer_answers(plane, before)
    assert issuer_answers(plane, new.certificate)
    leaves = [row for row in listing(plane)["certificates"] if row["authority"] == CA]
    assert {(row["role"], row["key"]) for row in leaves} == {("api", new.id), ("node", new.id)}
    assert plane.api.restarts == [ISSUER] * 3


def test_a_host_that_cannot_take_up_a_stage_bars_the_next_but_not_the_way_back(plane, monkeypatch):
    monkeypatch.setattr(uptake, "PATIENCE_SECONDS", 0)
    [old] = keyring(plane.cluster).ring(CA).ids
    plane.api.broken = True
    for stage in ("trust", "use"):
        with pytest.raises(KubespokeError, match="1 of 1 api hosts are not at the stage trust"):
            rotate(plane.cluster, CA, stage)
    assert keyring(plane.cluster).ring(CA).ids[0] == old
    [problem] = [row["problem"] for row in listing(plane, 1)["keys"] if row["problem"]]
    assert "not every host has taken up the stage trust" in problem
    plane.api.broken = False
    rotate(plane.cluster, CA, "cancel")
    assert keyring(plane.cluster).ring(CA).ids == [old]


def test_no_server_restarts_while_another_is_unready(plane, monkeypatch, unready):
    monkeypatch.setattr(uptake, "PATIENCE_SECONDS", 0)
    unready["i-other"] = "the balancer calls it unhealthy"
    with pytest.raises(KubespokeError, match="waits for i-other: the balancer calls it unhealthy"):
        rotate(plane.cluster, "front-proxy-ca", "trust")
    rotate(plane.cluster, "front-proxy-ca", "cancel")


def test_the_channel_shuts_out_the_old_operator_ca_without_a_restart(plane):
    [node] = hosts(plane, "node")
    old = channel_to(plane.cluster.account, node)
    rotate(plane.cluster, "operator-ca", "trust", "use")
    assert old.ask(CERTIFICATES)
    rotate(plane.cluster, "operator-ca", "drop")
    with pytest.raises(KubespokeError, match=r"closed the connection|nothing serves"):
        old.ask(CERTIFICATES)
    assert channel_to(plane.cluster.account, node).ask(CERTIFICATES)
    assert CHANNEL not in plane.api.restarts


def test_hosts_whose_leaves_have_all_expired_recover_and_serve_new_ones(
    plane, monkeypatch, tmp_path
):
    for host in (plane.api.host, plane.node.host):
        for name in host.spec.certificates:
            age(plane.cluster, host, name, timedelta(minutes=-1))
    assert all("expired" in row["problem"] for row in listing(plane, 1)["certificates"])
    renew(plane.api, monkeypatch)
    with monkeypatch.context() as patch:
        sign_in(patch, tmp_path, plane.node_keys)
        renew(plane.node, patch)
    assert "aged" not in {row["subject"] for row in listing(plane)["certificates"]}
    assert common_name_of(read_leaf(plane.node.host, "node").subject).startswith("system:node:")


def test_an_overdue_leaf_is_listed_by_what_its_port_serves(plane, monkeypatch):
    age(plane.cluster, plane.api.host, ISSUER, timedelta(days=3))
    [line] = [x for x in certs(plane.cluster, "alpha", exit_code=1).splitlines() if "overdue" in x]
    assert line.split()[:4] == [plane.api.host.instance_id, "api", ISSUER, "8443"]
    renew(plane.api, monkeypatch)
    assert listing(plane)["ok"]


def test_a_bad_key_a_skipped_stage_a_second_operator_or_a_no_changes_nothing(plane):
    cluster = plane.cluster
    before = keyring(cluster).ring("etcd-ca")
    with pytest.raises(BadInputError, match="there is no key 'vpn-ca'; choose from"):
        rotate(cluster, "vpn-ca", "trust")
    with pytest.raises(BadInputError, match="begin with the stage trust"):
        rotate(cluster, "etcd-ca", "drop")
    held = operator_lock(cluster.account, cluster.plan.names, "etcd roll")
    with held, pytest.raises(LockedError, match="etcd roll"):
        rotate(cluster, "etcd-ca", "trust")
    assert "The way back" in certs(cluster, "rotate", "alpha", "etcd-ca", "trust", exit_code=1)
    ec2, stopped = cluster.account.session.client("ec2"), launch(cluster, "node")
    ec2.stop_instances(InstanceIds=[stopped])
    with pytest.raises(KubespokeError, match=f"start or terminate {stopped}"):
        rotate(cluster, "etcd-ca", "trust")
    ec2.terminate_instances(InstanceIds=[stopped])
    assert keyring(cluster).ring("etcd-ca") == before
