"""What is left in the bucket, and what `--latest` makes of it, as etcd clusters come and go."""

from datetime import UTC, datetime, timedelta

import pytest

from agent.etcd.backups.retention import deletions
from infra.errors import BadInputError
from infra.protocol.backups import REVISIONS_A_SECOND, Backup, histories, name_for
from kubespoke.operations.etcd.sources import latest

START, DAY = datetime(2030, 1, 1, tzinfo=UTC), 24
# A rebuilt cluster has the same peers, and so the same cluster id.
FIRST, SECOND, THIRD = ({"origin": each, "cluster_id": "same"} for each in "abc")
FORMAT_1, UPGRADED = {}, {"cluster_id": "same"}


def at(hours, manual=False):
    return name_for(START + timedelta(hours=hours), manual=manual)


def clock(hours):
    return int((START + timedelta(hours=hours)).timestamp() * REVISIONS_A_SECOND)


class Bucket:
    def __init__(self):
        self.backups = []

    @property
    def names(self):
        return [each.name for each in self.backups]

    def add(self, name, whose, revision):
        rest = {"owner": "", "size": 0, "sha256": "", "etcd_version": "", "keys": {}}
        self.backups.append(Backup(name=name, revision=revision, **whose, **rest))

    def run(self, whose, start, hours, *, revision=2, every=1):
        """Scheduled backups, each followed by retention, of an etcd that writes all the while."""
        for hour in range(0, hours + 1, every):
            self.add(at(start + hour), whose, revision + 1000 * hour)
            gone = deletions(self.backups, [], days=30)
            self.backups = [each for each in self.backups if each.name not in gone]


def lost(whose):
    """The bucket of a cluster that was lost at hour 100."""
    bucket = Bucket()
    bucket.run(whose, 0, 10)
    bucket.add(at(10.5, manual=True), whose, 10_500)
    bucket.run(whose, 11, 89, revision=11_000)
    return bucket


def test_hourly_backups_settle_at_two_days_of_all_and_one_a_day():
    bucket, manual = Bucket(), at(860.5, manual=True)
    bucket.run(FIRST, 0, 860)
    bucket.add(manual, FIRST, 860_500)
    bucket.run(FIRST, 861, 99, revision=861_000)
    daily, hourly = range(10 * DAY, 38 * DAY, DAY), range(38 * DAY, 40 * DAY + 1)
    assert bucket.names == sorted([manual, *map(at, daily), *map(at, hourly)])


@pytest.mark.parametrize("wait", [1, 3 * DAY, 31 * DAY, 400 * DAY])
@pytest.mark.parametrize(
    ("old", "new"), [(FIRST, SECOND), (FORMAT_1, SECOND), (UPGRADED, SECOND), (FORMAT_1, FORMAT_1)]
)
def test_a_rebuilt_cluster_deletes_nothing_for_30_days_and_never_the_last_backups(old, new, wait):
    bucket = lost(old)
    before, rebuilt = bucket.names, 100 + wait
    bucket.run(new, rebuilt, 30 * DAY, every=12)
    assert bucket.names[: len(before)] == before
    bucket.run(new, rebuilt + 31 * DAY, 70 * DAY, revision=10**6, every=12)
    last = [at(10.5, manual=True), at(98), at(99), at(100)]
    assert [name for name in bucket.names if name in before] == last
    assert at(rebuilt + DAY) not in bucket.names
    with pytest.raises(BadInputError, match=f"began empty(?s:.*){at(100)} .* an earlier one"):
        latest(bucket.backups, "alpha")


def test_a_second_rebuild_takes_neither_earlier_clusters_backups_and_latest_offers_both():
    bucket = lost(FIRST)
    bucket.run(SECOND, 200, 5)
    before = bucket.names
    bucket.run(THIRD, 90 * DAY, 0)
    assert bucket.names[:-1] == before
    with pytest.raises(BadInputError, match=f"{at(205)}.*\n.*{at(100)}"):
        latest(bucket.backups, "alpha")
    bucket.run(THIRD, 91 * DAY, 40 * DAY, revision=10**6, every=12)
    assert {at(100), at(205)} <= set(bucket.names)


def test_a_rebuilt_cluster_is_told_apart_even_if_its_first_backup_has_the_higher_revision():
    bucket = lost(FORMAT_1)
    bucket.run(SECOND, 40 * DAY, 0, revision=10**7)
    assert bucket.names[:-1] == lost(FORMAT_1).names


@pytest.mark.parametrize(("old", "new"), [(FIRST, FIRST | {"cluster_id": "new"}), ({}, {})])
def test_a_restore_keeps_what_it_discarded_and_latest_takes_the_restored_clusters(old, new):
    bucket = lost(old)
    before = bucket.names
    bucket.run(new, 40 * DAY, 3, revision=clock(40 * DAY - 0.5))
    bucket.run(new and new | {"cluster_id": "newer"}, 41 * DAY, 3, revision=clock(41 * DAY - 0.5))
    assert bucket.names[: len(before)] == before
    assert len(histories(bucket.backups)) == 3
    assert latest(bucket.backups, "alpha").name == at(41 * DAY + 3)


def test_an_upgrade_begins_no_history_though_old_and_new_agents_take_turns():
    bucket = lost(FORMAT_1)
    for hour, whose in enumerate([UPGRADED, FORMAT_1, UPGRADED], 101):
        bucket.run(whose, hour, 0, revision=hour * 1000)
        assert latest(bucket.backups, "alpha").name == at(hour)
    bucket.run(UPGRADED, 104, 31 * DAY, revision=10**6, every=12)
    assert bucket.names[0] > at(104)


def test_a_backup_from_a_member_that_lags_begins_no_history():
    bucket = lost(FIRST)
    bucket.add(at(100.1, manual=True), FIRST, 99_999)
    assert latest(bucket.backups, "alpha").name == at(100.1, manual=True)


def test_a_snapshot_with_no_manifest_stays_if_it_is_recent_or_an_earlier_clusters():
    bucket = lost(FIRST)
    bucket.run(SECOND, 200, 48)
    assert list(deletions(bucket.backups, [at(101), at(200.5), at(247.5)], days=30)) == [at(200.5)]
