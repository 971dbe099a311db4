"""Each command's main path and refusals. tests/drills/etcd interrupts them at every step."""

import json
import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from agent.etcd.backups.schedule import Schedule
from agent.etcd.client import EtcdError
from agent.etcd.data import ASIDE
from agent.metrics import registry_of
from infra.errors import BadInputError, KubespokeError
from infra.protocol.backups import histories, is_restored, name_for, snapshot_key
from infra.protocol.maintenance import read_marker
from kubespoke.operations.etcd.backups import back_up, catalog_of, list_backups, needed_keys
from kubespoke.operations.etcd.defrag import defragment
from kubespoke.operations.etcd.quorum import RefusedError
from kubespoke.operations.etcd.replace import replace_member
from kubespoke.operations.etcd.restore import reset_events, restore
from kubespoke.operations.etcd.roll import roll
from tests.built import NEWEST
from tests.component.etcd.yard import InterruptedRunError, Yard
from tests.waiting import eventually

MEMBERS = ("etcd-0", "etcd-1", "etcd-2")


@pytest.fixture(scope="module")
def catalog(yard):
    return catalog_of(yard.cluster.account, yard.cluster.plan.names)


@pytest.fixture(scope="module")
def yard(new_cluster):
    """Three members and an events etcd. Each test leaves them healthy."""
    with pytest.MonkeyPatch.context() as patch:
        yard = Yard(new_cluster(etcd_quota_mib=16, kubernetes=NEWEST), patch)
        yard.launch("etcd-0", "etcd-1", "etcd-2", "events-etcd-0")
        yard.well()
        yard.well("events-etcd")
        yield yard
        yard.close()


def test_the_leader_alone_backs_up_when_one_is_due_and_then_thins_out_old_ones(yard, catalog):
    s3, leader = yard.cluster.account.session.client("s3"), yard.well().leader
    own = yard.do(back_up)
    catalog.delete(own.name)
    catalog.record(
        replace(own, name=name_for(datetime.now(UTC) - timedelta(days=31), manual=False))
    )
    schedules = {
        name: Schedule(etcd=yard.etcd(name), catalog=catalog, interval=3600, days=30)
        for name in sorted(MEMBERS, key=lambda name: name == leader)
    }
    *followers, taken = (schedule.tick() for schedule in schedules.values())
    assert (followers, catalog.names()) == ([None, None], [taken])
    for schedule in schedules.values():
        assert schedule.tick() is None
        served = registry_of(schedule.metrics).get_sample_value
        assert served("kubespoke_etcd_backup_timestamp_seconds") == schedule.newest
        assert name_for(datetime.fromtimestamp(schedule.newest, UTC), manual=False) == taken
    assert s3.get_bucket_versioning(Bucket=catalog.bucket)["Status"] == "Enabled"
    stored = s3.head_object(Bucket=catalog.bucket, Key=snapshot_key(taken))
    assert stored["ServerSideEncryption"] == "AES256"


def test_a_bad_snapshot_is_refused_before_anything_stops(yard, catalog, tmp_path):
    backup, file = yard.do(back_up), tmp_path / "snapshot.db"
    catalog.download(snapshot_key(backup.name), file)
    whole, processes = file.read_bytes(), [yard.machines[m].processes["etcd"] for m in MEMBERS]
    flipped = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]

    for content, reason in (
        (whole[: -4096 - 32], "truncated"),
        (flipped, "corrupt"),
        (b"", "trunc"),
    ):
        file.write_bytes(content)
        with pytest.raises(BadInputError, match=reason):
            yard.do(restore, str(file))
    yard.machines["events-etcd-0"].install()
    yard.machines["events-etcd-0"].etcdctl("snapshot", "save", file)
    with pytest.raises(BadInputError, match="some other etcd cluster"):
        yard.do(restore, str(file))
    with pytest.raises(BadInputError, match="no backup's name"):
        yard.do(restore, "20200101T000000Z")

    for content, reason in ((whole[:-1], "truncated"), (flipped, "does not match its checksum")):
        file.write_bytes(content)
        catalog.upload(file, snapshot_key(backup.name))
        with pytest.raises(BadInputError, match=reason):
            yard.do(restore, backup.name)
    catalog.delete(backup.name)
    assert [process.poll() for process in processes] == [None] * 3
    assert read_marker(yard.cluster.account.session.client("s3"), yard.cluster.bucket) is None


def test_a_wiped_member_joins_anew_and_meanwhile_no_other_may_stop(yard):
    before = yard.well()
    with yard.writing():
        yard.wipe("etcd-1")
        eventually(lambda: yard.do(lambda care: len(care.read("etcd").healthy)) == 2)
        for command, arguments in ((replace_member, ["etcd-0"]), (defragment, ["etcd"])):
            with pytest.raises(RefusedError, match=r"would cost etcd of alpha its quorum"):
                yard.do(command, *arguments)
        with pytest.raises(RefusedError, match="etcd replace alpha etcd-1"):
            yard.do(roll)
        yard.do(replace_member, "etcd-1")
    assert (yard.well().voters, yard.well().cluster_id) == (3, before.cluster_id)


def test_a_roll_waits_for_pulumi_up_and_stops_a_lone_member_only_if_allowed(yard):
    assert yard.do(roll) == []
    deployed = yard.cluster.plan
    yard.cluster.plan = yard.cluster.on_loopback(yard.cluster._plan({"etcd_quota_mib": 17}))
    with pytest.raises(RefusedError, match="run `pulumi up -s alpha` first"):
        yard.do(roll)
    yard.cluster.update(etcd_quota_mib=17)
    with pytest.raises(RefusedError, match="--allow-downtime"):
        yard.do(roll)
    tiny = replace(yard.cluster.plan.etcd, quota_bytes=1)
    yard.cluster.deploy(replace(yard.cluster.plan, etcd=tiny))
    with pytest.raises(RefusedError, match="would take no write under this `etcd_quota_mib`"):
        yard.do(roll, downtime=True)
    yard.cluster.update(etcd_quota_mib=deployed.etcd.quota_bytes >> 20)


def test_the_events_store_is_reset_to_a_later_revision_and_the_main_one_cannot_be(yard):
    yard.put("/event", member="events-etcd-0")
    before, main = yard.well("events-etcd"), yard.well()
    yard.do(reset_events)
    after = yard.well("events-etcd")
    assert yard.keys("/", "events-etcd-0") == set()
    assert after.members[0].status.revision > before.members[0].status.revision
    with pytest.raises(BadInputError, match="main etcd, which is never emptied"):
        yard.run(main.members[0].host, "stage_empty", store={})
    assert yard.well().cluster_id == main.cluster_id


def test_with_two_of_three_wiped_only_a_restore_helps_and_it_keeps_the_old_data(yard, catalog):
    account, names = yard.cluster.account, yard.cluster.plan.names
    key = yard.cluster.keyring.keys("encryption")[0].id
    yard.put("/kept/secret", f"k8s:enc:secretbox:v1:{key}:x")
    backup = yard.do(back_up)
    assert list_backups(account, names)[-1] == backup
    assert needed_keys(account, names) == {"encryption": {key}}
    assert json.load(catalog.open(f"manifests/{backup.name}.json"))["format"] == 2
    yard.put("/kept/not", "k8s:enc:secretbox:v1:00000000:x")
    keyless, before = yard.do(back_up), yard.well()
    with pytest.raises(BadInputError, match="under the key 00000000"):
        yard.do(restore, None)
    catalog.delete(keyless.name)

    yard.wipe("etcd-1", "etcd-2")
    with pytest.raises(RefusedError, match="kubespoke etcd restore alpha"):
        yard.do(replace_member, "etcd-1")
    with pytest.raises(InterruptedRunError):
        yard.do(restore, None, stop_at=6)
    way_back = list_backups(account, names)[-1]
    assert (way_back.before_restore, way_back.keys) == (True, keyless.keys)
    with pytest.raises(KubespokeError, match="was interrupted"):
        yard.do(roll)
    yard.do(restore, None)

    for member in yard.well().members:
        assert yard.keys("/kept/", member.name) == {"/kept/secret"}
    restored = yard.do(back_up)
    assert (histories(list_backups(account, names))[-1], is_restored(restored)) == (
        [restored],
        True,
    )
    with pytest.raises(EtcdError, match="has been compacted"):
        yard.etcd("etcd-0").call("kv/range", key="AA==", revision=before.members[0].status.revision)
    [aside] = yard.machines["etcd-0"].host.path(ASIDE).iterdir()
    assert b"/kept/not" in b"".join(each.read_bytes() for each in aside.glob("member/wal/*.wal"))


# Last: a member that joined later would replay the filler, but not the defragmentation.
def test_a_full_store_takes_writes_again_after_one_defrag(yard):
    def fill():
        for _ in range(100):
            yard.put("/filler", os.urandom(500_000).hex())

    with pytest.raises(EtcdError, match="database space exceeded"):
        fill()
    leader = yard.well().leader
    before, after = yard.do(defragment, "etcd")
    assert after < before / 4
    assert [step for step in yard.steps if "defragmenting" in step][-1].endswith(leader)
    yard.put("/filler", "small")
