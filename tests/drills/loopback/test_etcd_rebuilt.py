"""The backups' bucket outlives an etcd cluster, and an agent's version."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from agent.etcd.backups.schedule import Schedule
from infra.errors import BadInputError
from infra.plan.spec import ETCD_MOUNT
from infra.protocol.backups import name_for, snapshot_key
from infra.protocol.snapshot import STAMP_KEY, stamp
from kubespoke.operations.etcd.backups import back_up, catalog_of
from kubespoke.operations.etcd.restore import restore
from tests.component.etcd.yard import Yard

FORMAT_1 = ("owner", "size", "sha256", "revision", "etcd_version", "keys")


class Fleet:
    def __init__(self, yard):
        self.yard, self.s3 = yard, yard.cluster.account.session.client("s3")
        self.catalog = catalog_of(yard.cluster.account, yard.cluster.plan.names)

    def back_up(self, *, days_ago, version):
        """A real backup, under the name that it would have got then."""
        taken, bucket = self.yard.do(back_up).name, self.catalog.bucket
        name = name_for(datetime.now(UTC) - timedelta(days=days_ago), manual=False)
        manifest = json.load(self.catalog.open(f"manifests/{taken}.json"))
        if version == 1:
            manifest = {"format": 1} | {key: manifest[key] for key in FORMAT_1}
        self.put_manifest(name, json.dumps(manifest | {"name": name}))
        source = f"{bucket}/{snapshot_key(taken)}"
        self.s3.copy_object(Bucket=bucket, Key=snapshot_key(name), CopySource=source)
        self.catalog.delete(taken)
        return name

    def put_manifest(self, name, text):
        self.s3.put_object(Bucket=self.catalog.bucket, Key=f"manifests/{name}.json", Body=text)

    def tick(self):
        etcd = self.yard.etcd("etcd-0")
        return Schedule(etcd=etcd, catalog=self.catalog, interval=3600, days=30).tick()

    def rebuild(self):
        """The volume and the bootstrap markers go with the stack."""
        machine, bucket = self.yard.machines["etcd-0"], self.yard.cluster.bucket
        machine.stop()
        shutil.rmtree(machine.host.path(ETCD_MOUNT))
        for marker in self.s3.list_objects_v2(Bucket=bucket, Prefix="stores/etcd/")["Contents"]:
            self.s3.delete_object(Bucket=bucket, Key=marker["Key"])
        self.yard.launch("etcd-0")
        self.yard.well()


@pytest.fixture
def fleet(new_cluster, monkeypatch):
    yard = Yard(new_cluster(etcd_members=1), monkeypatch)
    yard.launch("etcd-0", "events-etcd-0")
    yard.well()
    yield Fleet(yard)
    yard.close()


@pytest.mark.parametrize("version", [1, 2])
def test_a_rebuilt_cluster_keeps_the_backups_that_it_is_then_restored_from(fleet, version):
    yard = fleet.yard
    yard.put("/kept/secret")
    old = [fleet.back_up(days_ago=days, version=version) for days in (35, 34, 33, 32, 31)]
    cluster_id = yard.well().cluster_id
    fleet.rebuild()
    for number in range(5):  # past the old one's revision
        yard.put(f"/lease/{number}")
    assert yard.well().cluster_id == cluster_id

    empty = fleet.tick()
    assert fleet.catalog.names() == fleet.catalog.names("snapshots") == [*old, empty]
    with pytest.raises(BadInputError, match=old[-1]):
        yard.do(restore, None)
    yard.do(restore, old[-1])
    assert yard.keys("/kept/") == {"/kept/secret"}


def test_after_an_upgrade_old_backups_expire_aloud_and_unreadable_ones_stay(fleet, capsys):
    fleet.yard.put(STAMP_KEY.decode(), stamp(fleet.catalog.bucket).decode())  # as format 1's agent
    expired, kept = (fleet.back_up(days_ago=days, version=1) for days in (31, 29))
    unreadable = {"20200101T000000Z": "{", "20200102T000000Z": '{"format": 99}'}
    for name, text in unreadable.items():
        fleet.put_manifest(name, text)
    capsys.readouterr()

    taken = fleet.tick()
    assert fleet.catalog.names() == [*unreadable, kept, taken]
    said = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(line["event"], line["name"]) for line in said] == [
        ("backup", taken),
        *(("backup-kept", name) for name in unreadable),
        ("backup-deleted", expired),
    ]
