import json
from types import SimpleNamespace
from typing import get_args, get_origin

from infra.fleet import Cluster, Fleet, load_fleet
from infra.fleet.section import Section
from infra.fleet.settings import CLUSTER_EDITS, FLEET_EDITS, Edit, partly_back, settings_of
from kubespoke.operations.changes.explain import explain_cluster
from kubespoke.operations.changes.losses import losses
from kubespoke.operations.changes.steps import steps_of
from kubespoke.operations.rollout.live_cluster import LiveCluster
from kubespoke.operations.rollout.live_stacks import Copies
from sandbox.amis import DEBIAN
from tests.fleets import DEMO, ROOT, edited, plan_of
from tests.unit.kubespoke.test_changes import ADA, events, inputs
from tests.unit.mocks import FakeAccount, Stack, deploy

ALPHA = "clusters.alpha"
FLAG = {f"{ALPHA}.control_plane.api_server_flags": {"event-ttl": "2h"}}
GPU = {"instance_type": "p5.48xlarge", "zone": "us-east-1b", "cidr": "10.64.32.0/22", "max": 2}
ADDED = {
    f"{ALPHA}.pools.gpu": GPU,
    f"{ALPHA}.pools.work.max": 16,
    f"{ALPHA}.control_plane.etcd_members": 5,
    "defaults.access": {ADA: ["vision"]},
    "defaults.control_plane.backup_days": 90,
}
SAFE = {
    "wave": 5,
    "image": DEBIAN[13],
    "image_mirror": "https://mirror.example.com",
    "timers": "safe",
    "control_plane.api_servers": 5,
    "control_plane.api_server_type": "m7i.xlarge",
    "control_plane.api_server_flags": {"event-ttl": "2h"},
    "control_plane.backup_minutes": 30,
    "control_plane.etcd_type": "m7i.xlarge",
    "control_plane.etcd_quota_mib": 4096,
    "monitor.instance_type": "m7i.xlarge",
    "monitor.thresholds": {"fsync_ms": 50},
    "pools.work.instance_type": "p5.48xlarge",
    "pools.work.image": "ami-0fedcba9876543210",
    "pools.work.min": 3,
    "pools.work.prefixes": 2,
    "pools.work.labels": {"a": "b"},
    "pools.work.taints": ["a:NoSchedule"],
    "pools.work.root_disk_gib": 300,
    "pools.work.spot": True,
    "pools.work.efa_interfaces": 2,
    "pools.work.preload": ["docker.io/library/busybox:1.37.0"],
}


def keys_of(kind, path, decided):
    """Down to where a decision is made, or to the values."""
    if path in decided or (kind is Cluster and path):
        return {path} & set(decided)
    if isinstance(kind, type) and issubclass(kind, Section):
        fields = kind.model_fields.items()
        below = [(field.annotation, f"{path}.{key}".lstrip(".")) for key, field in fields]
    elif get_origin(kind) is dict:
        below = [(get_args(kind)[1], f"{path}.*")]
    else:
        below = [(each, path) for each in get_args(kind) if isinstance(each, type)]
    return set().union(*(keys_of(*each, decided) for each in below)) if below else {path}


def settings(directory, edits):
    return settings_of(edited(directory, edits).read_text(), "alpha")


def loaded(directory, text):
    (directory / "settings.json").write_text(text)
    return load_fleet(directory / "settings.json")


def test_every_key_has_a_decision():
    assert keys_of(Fleet, "", FLEET_EDITS) == FLEET_EDITS.keys()
    assert keys_of(Cluster, "", CLUSTER_EDITS) == CLUSTER_EDITS.keys()


def test_the_manual_names_every_key_that_is_not_safe():
    page = (ROOT / "docs/rollouts.md").read_text()
    unsafe = [key for key, edit in (FLEET_EDITS | CLUSTER_EDITS).items() if edit is not Edit.SAFE]
    assert [key for key in unsafe if f"{key.rpartition('.')[2]}`" not in page] == []


def test_safe_keys_do_no_harm_in_either_direction(tmp_path, hub, alpha):
    assert {CLUSTER_EDITS[key.replace(".work.", ".*.")] for key in SAFE} == {Edit.SAFE}
    before = alpha
    for file in (edited(tmp_path, {f"{ALPHA}.{key}": v for key, v in SAFE.items()}), DEMO):
        plan = plan_of("alpha", file)
        account = FakeAccount(sizes={plan.names.pool_group("work"): 4})
        after = deploy("alpha", file, stack=Stack(account, hub.outputs, before))
        steps = steps_of(events(before, after), inputs(before), refreshed=False)
        lost = losses(before.outputs["settings"], after.outputs["settings"])
        assert steps
        assert explain_cluster(plan, steps, inputs(before), {"work": 4}, lost).dangers == []
        before = after


def test_going_partly_back_undoes_the_safe_keys_and_keeps_the_rest(tmp_path):
    safe = {f"{ALPHA}.{key}": value for key, value in SAFE.items()}
    back = partly_back(settings(tmp_path, {}), settings(tmp_path, safe | ADDED))
    assert loaded(tmp_path, back) == loaded(tmp_path, settings(tmp_path, ADDED))


def test_a_removed_pool_and_role_do_not_come_back(tmp_path):
    back = partly_back(settings(tmp_path, ADDED), settings(tmp_path, FLAG))
    assert loaded(tmp_path, back) == loaded(tmp_path, settings(tmp_path, {}))


def test_with_no_safe_key_changed_there_is_no_partial_way_back(tmp_path):
    assert partly_back(settings(tmp_path, {}), settings(tmp_path, ADDED)) is None


def test_a_rollout_does_not_even_try_a_way_back_that_cuts_access(tmp_path):
    def cluster(edits):
        stacks = SimpleNamespace(account=None, copies=Copies(tmp_path))
        return LiveCluster(None, stacks, edited(tmp_path, edits).read_text(), "alpha")

    good = cluster({}).wanted
    assert cluster(FLAG).ways_back(good)[0] == good
    [way] = cluster(FLAG | ADDED).ways_back(good)
    kept = json.loads(way.cluster)["clusters"]["alpha"]
    assert (ADA in kept["access"], "api_server_flags" in kept["control_plane"]) == (True, False)
