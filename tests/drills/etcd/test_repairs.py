"""`etcd replace`, `defrag` and `roll`, under a writer that records every acknowledged write."""

import json
import secrets

import pytest

from tests.drills.etcd.stores import (
    CONTROL_PLANE,
    MEMBERS,
    SMALL,
    etcd,
    expect_no_changes,
    kubectl,
    losing_no_write,
    store,
)
from tests.waiting import eventually


def test_a_wiped_member_is_replaced_and_the_store_defragmented(demo):
    before = store(demo)
    with losing_no_write(demo):
        demo.run("fault", "wipe", MEMBERS[1])
        demo.wait_until_booted(MEMBERS[1])
        eventually(lambda: demo.operator("kubespoke", "logs", MEMBERS[1]))
        refusal = etcd(demo, "replace", "etcd-0", "--yes", succeeds=False)
        assert "would cost etcd of alpha its quorum" in refusal
        assert "3 of 3 members are healthy" in etcd(demo, "replace", "etcd-1", "--yes")
        assert "Defragmented" in etcd(demo, "defrag", "--yes")
    assert store(demo) == before == (before[0], 3)


@pytest.mark.slow
def test_a_member_whose_host_and_volume_are_gone_is_replaced(demo):
    before = store(demo)
    [volume] = demo.tagged("volumes", cluster="alpha", member="etcd-2")
    with losing_no_write(demo):
        demo.run("fault", "kill", MEMBERS[2])
        eventually(lambda: demo.aws("ec2", "delete_volume", VolumeId=volume["VolumeId"]))
        etcd(demo, "replace", "etcd-2", "--yes")
    assert store(demo) == before
    expect_no_changes(demo)


@pytest.mark.slow
def test_one_command_makes_a_full_store_take_writes_again(small):
    def write():
        data = {"filler": secrets.token_hex(450_000)}
        manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "filler"}}
        stdin = json.dumps(manifest | {"data": data})
        small.kubectl("alpha", "apply", "--server-side", "-f", "-", stdin=stdin)

    def fill():
        for _ in range(100):
            write()

    with losing_no_write(small):
        with pytest.raises(AssertionError, match="database space exceeded"):
            fill()
        etcd(small, "defrag", "--yes")
        write()
    kubectl(small, "delete", "configmap", "filler")


@pytest.mark.slow
def test_a_roll_brings_a_new_type_spec_and_disk_size_and_grows_the_store_to_five(small):
    edits = {"etcd_type": "m7i.xlarge", "etcd_quota_mib": 64, "etcd_disk_gib": 80}
    edits = {f"{CONTROL_PLANE}.{key}": value for key, value in edits.items()}
    cluster_id, _ = store(small)
    with small.editing(SMALL | edits | {f"{CONTROL_PLANE}.etcd_members": 5}):
        assert "pulumi up -s alpha" in etcd(small, "roll", "--yes", succeeds=False)
        with losing_no_write(small):
            small.up("alpha")
            assert "--allow-downtime" in etcd(small, "roll", "--yes", succeeds=False)
            etcd(small, "roll", "--yes", "--allow-downtime")
        assert store(small) == (cluster_id, 5)
        for host in small.tagged("instances", cluster="alpha", role="etcd"):
            assert host["InstanceType"] == "m7i.xlarge"
            look = "df -BG --output=size /var/lib/etcd | tail -1; systemctl cat etcd"
            size, unit = small.on(host["InstanceId"], "sh", "-c", look).split("G", 1)
            assert int(size) > 75
            assert f"--quota-backend-bytes={64 << 20}" in unit
        assert "up to date" in etcd(small, "roll")
        expect_no_changes(small)
        exported = small.exported("alpha")["deployment"]["resources"]
        members = [r for r in exported if r["urn"].count("EtcdStore$aws:ec2/instance:")]
        assert [member.get("protect") for member in members] == [True] * 6
