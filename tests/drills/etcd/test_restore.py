"""Backups, `etcd restore` and `etcd reset-events`."""

import json
from base64 import b64decode
from datetime import UTC, datetime

import pytest

from infra.protocol.members import IN_PLACE_LABEL
from infra.protocol.topology import ZONE_ID_LABEL
from tests.drills.etcd.stores import (
    MEMBERS,
    etcd,
    expect_no_changes,
    kubectl,
    store,
    writer,
    written,
)
from tests.drills.pods import ready_nodes, start_servers, stop_servers
from tests.waiting import eventually


def keep_a_secret(driver):
    kubectl(driver, "create", "secret", "generic", "backed-up", "--from-literal=word=kept")


def take_the_secret(driver):
    word = kubectl(driver, "get", "secret", "backed-up", "-o=jsonpath={.data.word}")
    kubectl(driver, "delete", "secret", "backed-up")
    return b64decode(word).decode()


def test_a_backup_is_taken_unasked_and_every_member_serves_its_age(demo):
    backups = eventually(lambda: json.loads(etcd(demo, "backups", "--json"))["backups"])
    first = datetime.fromisoformat(backups[0]["taken"]).timestamp()
    assert not backups[0]["name"].endswith("-manual")
    for host in demo.hosts(cluster="alpha", role="etcd"):
        scrape = ("curl", "-sf", f"http://{host['address']}:9441/metrics")
        eventually(
            lambda: float(demo.on(host["id"], *scrape).split()[-1]) >= first,  # noqa: B023
            seconds=90,
        )


@pytest.mark.slow
def test_with_all_three_wiped_nothing_comes_up_until_a_restore(demo):
    keep_a_secret(demo)
    with writer(demo) as said:
        before = set(said())
        backup = json.loads(etcd(demo, "backup", "--json"))
        assert len(backup["keys"]["encryption"]) == 1
        kubectl(demo, "create", "configmap", "after-the-backup")
        for member in MEMBERS:
            demo.run("fault", "wipe", member)
        for member in MEMBERS:
            demo.wait_until_booted(member)
            assert "has held data before" in demo.on(member, "journalctl", "-u", "kubespoke-boot")
            assert demo.on(member, "systemctl", "is-active", "etcd", succeeds=False) == "inactive\n"
        assert "etcd restore alpha" in etcd(demo, "replace", "etcd-0", "--yes", succeeds=False)
        assert "must-list-again" not in said()

        began = f"{datetime.now(UTC):%FT%T}"
        assert backup["name"] in etcd(demo, "restore", "--latest", "--yes")
        eventually(lambda: "must-list-again" in said())
    assert before <= written(demo)
    assert len(demo.tagged("snapshots", cluster="alpha")) == len(MEMBERS)
    assert "after-the-backup" not in kubectl(demo, "get", "configmaps")
    assert take_the_secret(demo) == "kept"
    assert store(demo)[1] == 3

    def all_back():
        def field(path, *what):
            return kubectl(demo, "get", *what, f"-o=jsonpath={path}").split()

        nodes = demo.hosts(cluster="alpha", role="node")
        renewals = field("{..renewTime}", "leases", "-n", "kube-node-lease")
        assert sum(renewal > began for renewal in renewals) == len(nodes) > 0
        assert field('{..conditions[?(@.type=="Ready")].status}', "nodes") == ["True"] * len(nodes)
        servers = {host["address"] for host in demo.hosts(cluster="alpha", role="api")}
        return set(field("{..addresses[0]}", "endpointslices", "kubernetes")) == servers

    eventually(all_back, seconds=120, interval=2)
    demo.settled("alpha")


@pytest.mark.slow
def test_nodes_that_joined_after_the_backup_come_back_with_and_without_their_own_unit(demo):
    def ready(unless=()):
        found = ready_nodes(demo, "alpha")
        return len(found.keys() - unless) == len(lost) and found

    lost = set(ready_nodes(demo, "alpha"))
    name = json.loads(etcd(demo, "backup", "--json"))["name"]
    for node in lost:
        demo.run("fault", "kill", node)
    joined = eventually(lambda: ready(unless=lost), seconds=300, interval=3)
    older, newer, *_ = joined.keys() - lost
    demo.on(older, "systemctl", "stop", "kubespoke-registration")  # as a release without it

    etcd(demo, "restore", name, "--yes")
    back = eventually(lambda: ready(unless=lost), seconds=120, interval=2)
    for node in (older, newer):
        assert back[node]["spec"]["providerID"] == joined[node]["spec"]["providerID"]
        labels = joined[node]["metadata"]["labels"]
        wanted = {(key, labels[key]) for key in labels if not key.startswith("beta.")}
        if node == older:  # such a release has no such label
            wanted.remove((IN_PLACE_LABEL, "true"))
        late = wanted - back[node]["metadata"]["labels"].items()
        assert {key for key, _ in late} <= {ZONE_ID_LABEL}  # the pool controller's next round
        eventually(lambda: late <= ready_nodes(demo, "alpha")[node]["metadata"]["labels"].items())  # noqa: B023
        eventually(
            lambda: demo.kubectl("alpha", "get", "lease", node, "-n", "kube-node-lease")  # noqa: B023
        )
    start_servers(demo, "alpha", {"older": older, "newer": newer})
    stop_servers(demo, "alpha")
    demo.on(older, "systemctl", "start", "kubespoke-registration")
    demo.settled("alpha")


@pytest.mark.slow
def test_a_restore_needs_no_host_and_no_volume(demo):
    keep_a_secret(demo)
    etcd(demo, "backup")
    for member in MEMBERS:
        demo.run("fault", "kill", member)

    def delete_volumes():
        for volume in demo.tagged("volumes", cluster="alpha", role="etcd"):
            demo.aws("ec2", "delete_volume", VolumeId=volume["VolumeId"])
        return demo.tagged("volumes", cluster="alpha", role="etcd") == []

    eventually(delete_volumes)
    etcd(demo, "restore", "--latest", "--yes")
    assert take_the_secret(demo) == "kept"
    assert store(demo)[1] == 3
    expect_no_changes(demo)
    demo.settled("alpha")


@pytest.mark.slow
def test_a_wiped_events_store_is_reset_and_takes_events_again(demo):
    before = store(demo)
    demo.run("fault", "wipe", "demo-alpha-events-etcd-0")
    demo.wait_until_booted("demo-alpha-events-etcd-0")
    eventually(lambda: demo.operator("kubespoke", "logs", "demo-alpha-events-etcd-0"))
    etcd(demo, "reset-events", "--yes")
    event = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": "after-the-reset"},
        "involvedObject": {"namespace": "default"},
    }
    kubectl(demo, "create", "-f", "-", stdin=json.dumps(event))
    assert store(demo) == before


@pytest.mark.slow
def test_a_cluster_made_anew_is_restored_with_the_retained_keys(small):
    keep_a_secret(small)
    name = json.loads(etcd(small, "backup", "--json"))["name"]
    small.operator("pulumi", "state", "unprotect", "--all", "--yes", "-s", "alpha")
    small.operator("pulumi", "destroy", "--yes", "--skip-preview", "-s", "alpha")
    assert small.tagged("volumes", cluster="alpha", role="etcd") == []
    assert name in etcd(small, "backups")

    small.up("alpha")
    small.operator("kubespoke", "kubeconfig", "--break-glass")
    small.wait_until_serving("alpha")
    assert "backed-up" not in kubectl(small, "get", "secrets,namespaces")
    etcd(small, "backup")
    assert name in etcd(small, "restore", "--latest", "--yes", succeeds=False)
    etcd(small, "restore", name, "--yes")
    assert take_the_secret(small) == "kept"
    expect_no_changes(small)
