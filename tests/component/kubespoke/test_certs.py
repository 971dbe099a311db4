# ruff: noqa: F811
"""Renewal, and what a rotation refuses, on the agent's own daemons."""

from datetime import timedelta

import pytest

from agent.boot.certificates import read_certificate
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import common_name_of
from kubespoke.operations.certs import distribute
from kubespoke.operations.clients.agent import latest_joins
from kubespoke.operations.clients.lock import LockedError, operator_lock
from tests.component.daemons import hosts, listing, plane, unready  # noqa: F401
from tests.component.instances import ISSUER, launch
from tests.component.people import sign_in
from tests.component.supervised import age, certs, keyring, renew, rotate


def test_an_operator_reads_how_a_join_ended_over_the_channel(plane):
    joins = latest_joins(plane.cluster.account, hosts(plane, "api"), seconds=30)
    assert joins[plane.node.host.instance_id].granted


def test_no_server_restarts_while_another_is_unready(plane, monkeypatch, unready):
    monkeypatch.setattr(distribute, "TIMEOUT_SECONDS", 0)
    unready["i-other"] = "unhealthy"
    with pytest.raises(KubespokeError, match="waits for i-other: the NLB calls it unhealthy"):
        rotate(plane.cluster, "front-proxy-ca", "trust")
    rotate(plane.cluster, "front-proxy-ca", "cancel")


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
    assert common_name_of(read_certificate(plane.node.host, "node").subject).startswith(
        "system:node:"
    )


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
