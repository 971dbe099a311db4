"""Real etcd members, booted in awkward orders."""

import json
import shutil

import pytest

from agent.etcd.bootstrap import IdleError, bootstrapping, refuse_if_it_held_data
from tests.waiting import eventually


@pytest.fixture
def cluster(new_cluster):
    cluster = new_cluster()
    yield cluster
    cluster.close()


def cluster_id(machine):
    status = eventually(lambda: machine.etcdctl("endpoint", "status", "-w", "json"))
    return json.loads(status)[0]["Status"]["header"]["cluster_id"]


def test_a_late_member_joins_the_same_etcd_even_after_the_plan_has_grown(cluster):
    last, first = cluster.boot_etcd("etcd-2", "etcd-0")
    eventually(lambda: first.etcdctl("put", "key", "value"))
    cluster.update(etcd_members=5)
    [late] = cluster.boot_etcd("etcd-1")
    assert eventually(lambda: late.etcdctl("get", "key")) == "key\nvalue\n"
    assert cluster_id(late) == cluster_id(last)
    with pytest.raises(IdleError, match="etcd was bootstrapped without etcd-3"):
        cluster.boot_etcd("etcd-3")


def test_a_second_boot_keeps_the_data_and_the_applied_spec(cluster):
    [member] = cluster.boot_etcd("events-etcd-0")
    eventually(lambda: member.etcdctl("put", "key", "value"))
    member.stop()

    cluster.update(events_etcd_members=3)
    successor = cluster.machine("events-etcd-0")
    shutil.copytree(member.host.path("/var/lib/etcd"), successor.host.path("/var/lib/etcd"))
    successor.boot_etcd()
    assert successor.host.spec == member.host.spec != cluster.specs["events-etcd-0"]
    assert eventually(lambda: successor.etcdctl("get", "key")) == "key\nvalue\n"


def test_a_crash_between_the_claim_and_the_first_data_is_taken_up_again(cluster):
    member = cluster.machine("events-etcd-0")
    with pytest.raises(InterruptedError), bootstrapping(member.host):
        raise InterruptedError
    member.boot_etcd()
    assert eventually(lambda: member.etcdctl("put", "key", "value")) == "OK\n"


def test_a_wiped_member_is_neither_formatted_nor_started(cluster):
    blank = cluster.machine("events-etcd-0")
    refuse_if_it_held_data(blank.host)
    cluster.boot_etcd("events-etcd-0")[0].stop()
    for step in (lambda: refuse_if_it_held_data(blank.host), blank.boot_etcd):
        with pytest.raises(IdleError, match="has held data before"):
            step()
    assert blank.processes == {}


def test_with_its_data_directory_removed_neither_systemd_nor_the_agent_bootstraps_again(cluster):
    [member] = cluster.boot_etcd("events-etcd-0")
    member.stop()
    shutil.rmtree(member.host.path("/var/lib/etcd/data"))
    assert member.start("etcd").wait(timeout=60) == 1
    assert not member.host.path("/var/lib/etcd/data/member/wal").exists()
    with pytest.raises(IdleError, match="has held data before"):
        member.boot_etcd()
