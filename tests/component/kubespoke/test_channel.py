"""The channel's routes and tasks, on real members. A script stands in for systemd-run."""

import json
import os
from dataclasses import asdict

import pytest

from infra.errors import BadInputError
from infra.plan.spec import CHANNEL, REFERENCES_FILE, SPEC_FILE
from infra.protocol.channel import APPLIED_SPEC_FILE, HOST, TASKS
from kubespoke.operations.clients.agent import Channels
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.etcd.drift import spec_is_current
from kubespoke.operations.etcd.state import read_etcd
from tests.waiting import eventually

SYSTEMD_RUN = '#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n'


@pytest.fixture(scope="module")
def cluster(new_cluster):
    return new_cluster()


@pytest.fixture(scope="module")
def members(cluster):
    """Two of three."""
    machines = [cluster.machine(name) for name in ("etcd-0", "etcd-1")]
    for machine in machines:
        host = machine.host
        host.write(SPEC_FILE, host.spec.encode().decode())
        host.write(REFERENCES_FILE, json.dumps({"format": 1, **asdict(host.references)}))
        host.write("/bin/systemd-run", SYSTEMD_RUN, 0o755)
        machine.install()
        machine.start_daemon(CHANNEL, f"--root={host.root}", PATH=f"{host.root}/bin:{os.defpath}")
        machine.boot_etcd()
    return machines


@pytest.fixture
def hosts(cluster, members):
    return [
        FleetHost(id="i-1", address=m.host.address, name="", role="etcd", names=cluster.plan.names)
        for m in members
    ]


def test_a_host_says_which_specs_it_runs_and_growing_outdates_neither(
    account, cluster, members, hosts
):
    report = Channels(account).to(hosts[0]).ask(HOST)
    assert report["running"] == cluster.specs["etcd-0"].sha256
    assert report["applied"] == cluster.specs["etcd-0"].without_channel().sha256
    assert members[0].host.path(APPLIED_SPEC_FILE).exists()
    cluster.update(etcd_members=5)
    assert report["running"] != cluster.specs["etcd-0"].sha256
    assert spec_is_current(cluster.specs["etcd-0"], report)
    for part in ("running", "applied"):
        assert not spec_is_current(cluster.specs["etcd-0"], report | {part: "0" * 64})
    cluster.update()


def test_a_task_runs_apart_and_its_refusal_comes_back(account, hosts):
    with pytest.raises(BadInputError, match=r"no task '\$HOME'"):
        Channels(account).run(hosts[0], "$HOME")


@pytest.mark.parametrize("body", [{}, {"id": "x" * 70_000}, {"id": 1, "task": "backup"}])
def test_a_malformed_order_is_refused(account, hosts, body):
    with pytest.raises(BadInputError, match=r"a task needs|at most 65536 bytes"):
        Channels(account).to(hosts[0]).ask(TASKS, body=body)


def test_a_stores_state_is_read_with_and_without_a_quorum(account, cluster, members, hosts):
    channels = Channels(account)

    def store(healthy):
        seen = read_etcd(channels, cluster.plan.etcd, hosts, seconds=4)
        assert [member.name for member in seen.healthy] == healthy, seen
        assert seen.voters == 3
        return seen

    well = eventually(lambda: store(["etcd-0", "etcd-1"]))
    assert well.has_quorum
    assert well.leader in ("etcd-0", "etcd-1")
    assert well.size_bytes > 0
    assert (well["etcd-2"].standing, well["etcd-2"].problem) == ("voter", "it has no running host")

    members[1].processes["etcd"].kill()
    unhealthy = eventually(lambda: store([]))
    assert not unhealthy.has_quorum
    assert [m.problem for m in unhealthy.members[:2]] == [
        "it reaches no quorum",
        "etcd is not running",
    ]
