"""Each command, cut off before each of its steps and run again. Real members, on loopback."""

import itertools
import os

import pytest

from agent.etcd.client import EtcdError
from agent.etcd.data import ASIDE
from infra.protocol.backups import snapshot_key
from kubespoke.operations.etcd.backups import back_up, catalog_of
from kubespoke.operations.etcd.defrag import defragment
from kubespoke.operations.etcd.replace import replace_member
from kubespoke.operations.etcd.restore import reset_events, restore
from kubespoke.operations.etcd.roll import roll
from tests.component.conftest import account, emulator, new_cluster  # noqa: F401
from tests.component.etcd.yard import InterruptedRunError, Yard

pytestmark = pytest.mark.slow

MEMBERS = ("etcd-0", "etcd-1", "etcd-2")


@pytest.fixture
def found(new_cluster, monkeypatch):  # noqa: F811
    yards = []

    def found(members=3):
        if yards:
            yards.pop().close()
        yards.append(Yard(new_cluster(etcd_members=members, etcd_quota_mib=16), monkeypatch))
        yards[0].launch(*MEMBERS[:members], "events-etcd-0")
        yards[0].well()
        yards[0].well("events-etcd")
        return yards[0]

    yield found
    yards.pop().close()


def cut_off(yard, step, command, *arguments, **options):
    """Whether the command had such a step. If so, a second run has finished its work."""
    try:
        yard.do(command, *arguments, stop_at=step, **options)
    except InterruptedRunError:
        yard.do(command, *arguments, **options)
        return True
    return False


@pytest.mark.parametrize("harm", ["wiped", "discarded", "lost-host"])
def test_replace(found, harm):
    yard = found()
    cluster_id = yard.well().cluster_id
    for step in itertools.count():
        with yard.writing():
            name = yard.well().leader
            if harm == "wiped":
                yard.wipe(name)
            elif harm == "lost-host":
                yard.lose_host(name)
            yard.wait_for_a_leader()
            cut = cut_off(yard, step, replace_member, name, discard_data=harm == "discarded")
        assert (yard.well().voters, yard.well().cluster_id) == (3, cluster_id)
        if not cut:
            break
    assert step == {"wiped": 5, "discarded": 6, "lost-host": 1}[harm]


def test_roll(found):
    yard = found()
    cluster_id = yard.well().cluster_id
    for step in itertools.count():
        yard.cluster.update(etcd_quota_mib=17 + step)
        with yard.writing():
            cut = cut_off(yard, step, roll, downtime=True)
        for machine in yard.machines.values():
            assert f"--quota-backend-bytes={17 + step << 20}" in machine.processes["etcd"].args
        assert (yard.do(roll), yard.well().cluster_id) == ([], cluster_id)
        if not cut:
            break
    assert step >= 9
    yard.cluster.update(etcd_quota_mib=16)
    leader = yard.well().leader
    yard.do(roll, downtime=True)
    assert yard.steps[-1] == f"restarting {leader} on its new spec"


@pytest.mark.parametrize("size", [1, 3], ids=["to-3", "to-5"])
def test_growing(found, size):
    for step in range(8):
        yard = found(size)
        cluster_id = yard.well().cluster_id
        first = [machine.processes["etcd"] for machine in yard.machines.values()]
        with yard.writing():
            yard.cluster.update(etcd_members=size + 2, etcd_quota_mib=16)
            yard.launch(f"etcd-{size}", f"etcd-{size + 1}")
            assert cut_off(yard, step, roll)
        assert (yard.well().voters, yard.well().cluster_id) == (size + 2, cluster_id)
        assert {process.poll() for process in first} == {None}


def test_defrag(found):
    yard = found()

    def fill():
        for _ in range(100):
            yard.put("/filler", os.urandom(500_000).hex())

    for step in itertools.count():
        with yard.writing():
            with pytest.raises(EtcdError, match="database space exceeded"):
                fill()
            cut = cut_off(yard, step, defragment, "etcd")
            yard.put("/filler", "small")
        if not cut:
            break
    assert step >= 6


def test_restore(found, tmp_path):
    yard, file = found(), tmp_path / "snapshot.db"
    yard.put("/data/before")
    catalog = catalog_of(yard.cluster.account, yard.cluster.plan.names)
    catalog.download(snapshot_key(yard.do(back_up).name), file)
    for step in itertools.count():
        yard.put(f"/data/after-{step}")
        revision = yard.well().members[0].status.revision
        yard.wipe("etcd-2")
        cut = cut_off(yard, step, restore, str(file))
        for member in yard.well().members:
            assert yard.keys("/data/", member.name) == {"/data/before"}
            assert member.status.revision > revision
        logs = max(yard.machines["etcd-0"].host.path(ASIDE).iterdir()).glob("member/wal/*.wal")
        assert any(f"/data/after-{step}".encode() in log.read_bytes() for log in logs)
        if not cut:
            break
    assert step == 8


def test_reset_events(found):
    yard = found(1)
    for step in itertools.count():
        yard.put("/event", member="events-etcd-0")
        cut = cut_off(yard, step, reset_events)
        assert yard.keys("/", "events-etcd-0") == set()
        if not cut:
            break
    assert step == 3


def test_two_of_five_wiped_are_replaced_one_after_the_other(found):
    yard = found()
    yard.cluster.update(etcd_members=5, etcd_quota_mib=16)
    yard.launch("etcd-3", "etcd-4")
    yard.do(roll)
    with yard.writing():
        yard.wipe("etcd-1", "etcd-4")
        yard.wait_for_a_leader()
        yard.do(replace_member, "etcd-4")
        yard.do(replace_member, "etcd-1")
    assert yard.well().voters == 5
