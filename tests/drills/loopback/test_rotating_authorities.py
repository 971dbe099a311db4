# ruff: noqa: F811
"""Whole rotations on the agent's own daemons."""

from types import SimpleNamespace

import pytest

from infra.errors import KubespokeError
from infra.plan.spec import CHANNEL
from infra.protocol.channel import CERTIFICATES
from kubespoke.operations.certs import distribute
from kubespoke.operations.clients.agent import channel_to
from kubespoke.operations.clients.lock import Lock
from tests.component.daemons import CA, hosts, issuer_answers, listing, plane, unready  # noqa: F401
from tests.component.instances import ISSUER
from tests.component.supervised import keyring, rotate

pytestmark = pytest.mark.slow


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
    monkeypatch.setattr("kubespoke.operations.clients.lock.RENEW_SECONDS", 3600)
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
    monkeypatch.setattr(distribute, "TIMEOUT_SECONDS", 0)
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
