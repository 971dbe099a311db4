"""Rotation on a real store of three."""

from dataclasses import replace

import pytest

from infra.errors import KubespokeError
from kubespoke.operations.certs import distribute
from tests.component.daemons import unready  # noqa: F401
from tests.component.instances import as_instance
from tests.component.supervised import Supervised, keyring, rotate
from tests.waiting import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster()


@pytest.fixture(scope="module")
def members(cluster):
    names = ("etcd-0", "etcd-1", "etcd-2")
    machines = cluster.boot_etcd(*names)
    for name, machine in zip(names, machines, strict=True):
        machine.host = replace(machine.host, spec=cluster.specs[name])  # with its channel
        as_instance(cluster, machine, "etcd").install()
    eventually(lambda: machines[0].etcdctl("put", "before", "kept"))
    return [Supervised(machine, ["etcd"], machine.start) for machine in machines]


def test_a_stores_ca_changes_but_no_member_restarts_while_another_is_down(
    cluster, members, monkeypatch
):
    [old] = keyring(cluster).ring("etcd-ca").ids
    down = members[2].machine
    down.processes["etcd"].kill()
    members[2].broken = True
    with monkeypatch.context() as patch:
        patch.setattr(distribute, "TIMEOUT_SECONDS", 0)
        with pytest.raises(KubespokeError, match=f"it waits for {down.host.instance_id}"):
            rotate(cluster, "etcd-ca", "trust")
    assert [member.restarts for member in members] == [[], [], []]

    members[2].broken = False
    rotate(cluster, "etcd-ca", "trust", "use", "drop")
    assert old not in keyring(cluster).ring("etcd-ca").ids
    for member in members:
        assert member.restarts == ["etcd"] * 3
        assert member.machine.etcdctl("get", "before", "--print-value-only") == "kept\n"
