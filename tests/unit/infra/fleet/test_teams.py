import pytest

from infra.fleet import FleetError
from infra.protocol.cluster_info import ClusterInfo
from tests.fleets import TEAMS, edited, plan_of


def planned(tmp_path, **keys):
    edits = {f"clusters.alpha.{key}": value for key, value in keys.items()}
    return plan_of("alpha", edited(tmp_path, edits, TEAMS))


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"groups.vision.quota.gpu": 3}, "quotas to 4 nodes, and it has 3 besides its 1 spares"),
        ({"groups.vision.quota": {"gpus": 1}}, "gpus is no pool of this cluster; choose from"),
        ({"groups.vision.quota": 2}, "is not a mapping"),
        ({"groups.vision.quota.gpu": -1}, "out of range"),
        ({"groups.vision.namespaces": ["speech"]}, "shares the namespace speech with"),
        ({"groups.vision.namespaces": ["kube-system"]}, "no namespace but the system's"),
        ({"groups.vision.max_priority": "urgent"}, "write low or normal or high"),
        ({"pools.system.min": 0}, "give one pool `min: 1`"),
        ({"pools.gpu.instance_type": "p9.48xlarge"}, "whose size kubespoke does not know"),
        ({"pools.gpu.autoscale.idle": 10}, "is not a time from 10s to 30d"),
        ({"pools.gpu.autoscale.idel": "1m"}, "did you mean idle?"),
        ({"pools.gpu.autoscale": True}, "is not a mapping"),
        ({"pools.gpu.capacity_block": "cr-0123456789abcdef0"}, "fills by itself; remove it"),
    ],
)
def test_a_bad_key_is_told_its_fix(tmp_path, keys, advice):
    with pytest.raises(FleetError) as raised:
        planned(tmp_path, **keys)
    assert advice in str(raised.value)


def test_a_group_without_a_quota_is_a_team_that_only_borrows(tmp_path):
    groups = {"groups.a:ML Team": {"namespaces": ["vision", "ml"]}, "groups.guests.role": "view"}
    info = planned(tmp_path, **groups).info
    assert {team.name: team.namespaces for team in info.teams} == {
        "a:ML Team": ("ml",),
        "speech": ("speech",),
        "vision": ("vision",),
    }
    assert info.teams[0].cluster_queue("gpu").startswith("team-")
    assert (info.queue_for("ml", "system"), info.queue_for("default", "gpu")) == (None, None)
    assert ClusterInfo.read({"data": info.as_data()}) == info


def test_priorities_are_limited_by_default_only_where_there_are_quotas(tmp_path):
    limits = planned(tmp_path, **{"groups.vision.max_priority": "high"}).addons.max_priorities
    assert limits == {"speech": "normal", "vision": "high"}
    none = {"groups.vision.quota": None, "groups.speech.quota": None}
    assert planned(tmp_path, **none).addons.max_priorities == {}
