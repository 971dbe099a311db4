import json
from dataclasses import asdict

import pytest

from infra.errors import BadInputError
from infra.keys.ring import Key, Ring, Stage


def key(name):
    return Key(id=name, secret="s")


def through(*stages, needed=()):
    ring = Ring(keys=[key("old")]).begin(key("new"), keep_dropped=True)
    for stage in map(Stage, stages):
        ring.check_move(stage)
        ring = ring.at(stage, needed)
    return ring


@pytest.mark.parametrize(
    ("stages", "ids"),
    [
        ("", "old new"),
        ("use", "new old"),
        ("use drop", "new"),
        ("use drop drop", "new"),
        ("use drop use", "new old"),
        ("use drop use trust cancel", "old"),
    ],
)
def test_each_stage_lists_its_keys_and_has_a_way_back(stages, ids):
    ring = through(*stages.split())
    assert ring.ids == ids.split()
    assert Ring.parse(json.loads(json.dumps(asdict(ring)))) == ring


@pytest.mark.parametrize(
    ("stages", "advice"),
    [
        ("drop", "go to use before drop"),
        ("use cancel", "go to trust"),
        ("cancel use", "begin with"),
    ],
)
def test_no_stage_can_be_skipped(stages, advice):
    with pytest.raises(BadInputError, match=advice):
        through(*stages.split())


def test_a_key_that_a_backup_needs_stays_through_the_next_rotation_and_goes_after_it():
    ring = through("use", "drop", needed=["old", "foreign"])
    assert ring.ids == ["new", "old"]
    ring = ring.begin(key("next"), keep_dropped=True).at(Stage.USE)
    assert ring.ids == ["next", "new", "old"]
    ring = ring.at(Stage.DROP)
    assert (ring.ids, ring.reviving(["old"]).ids) == (["next"], ["next", "old"])


def test_a_dropped_ca_is_destroyed_when_the_next_rotation_begins():
    assert through("use", "drop").begin(key("next"), keep_dropped=False).dropped == []
