"""Effects of edits to the real program. Mocks do not diff, so a drill holds them to the engine."""

from functools import partial
from types import SimpleNamespace

import pytest
from pulumi.automation import OpType

from infra.fleet.settings import settings_of
from kubespoke.operations.changes.explain import explain, explain_cluster
from kubespoke.operations.changes.losses import losses
from kubespoke.operations.changes.steps import steps_of
from sandbox.amis import DEBIAN
from tests.fleets import DEMO, edited, plan_of
from tests.unit.mocks import deploy

ALPHA = "clusters.alpha"
IMAGE = "ami-0fedcba9876543210"
ADA = "arn:aws:iam::012345678901:role/Ada"


def event(op, urn, old=None, new=None, retained=False):
    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)] if old and new else None
    state = partial(SimpleNamespace, retain_on_delete=retained)
    old, new = (None if side is None else state(inputs=side) for side in (old, new))
    return SimpleNamespace(op=OpType(op), urn=urn, old=old, new=new, diffs=keys)


def inputs(stack):
    return {each.urn: each.inputs for each in stack.all}


def events(before, after):
    old, new = inputs(before), inputs(after)
    renewed = {t.name for t in after.of("ec2.LaunchTemplate") if old.get(t.urn) != t.inputs}
    for each in after.all:
        if (was := old.get(each.urn)) is None:
            yield event("create", each.urn, new=each.inputs)
            continue
        now = each.inputs | {key: was[key] for key in each.ignore_changes if key in was}
        if each.kind == "autoscaling.Group" and each.name in renewed:
            now["launchTemplate"] = "unknown"
        op = "same" if now == was else "replace" if each.kind == "ec2.Instance" else "update"
        yield event(op, each.urn, was, now)
    yield from (event("delete", urn, old[urn]) for urn in old.keys() - new.keys())


@pytest.fixture
def said(tmp_path, hub, alpha):
    def explained(edits, before=alpha):
        file = edited(tmp_path, edits)
        saved, after = inputs(before), deploy("alpha", file, hub=hub)
        steps = steps_of(events(before, after), saved, refreshed=True)
        lost = losses(before.outputs["settings"], after.outputs["settings"])
        changes = explain_cluster(plan_of("alpha", file), steps, saved, {"work": 4}, lost)
        return list(changes.lines())

    return explained


def test_no_edit_changes_nothing(said):
    assert said({}) == ["nothing changes"]


def test_a_flag_replaces_the_servers_and_nothing_else(said):
    assert said({f"{ALPHA}.control_plane.api_server_flags": {"event-ttl": "2h"}}) == [
        "3 API servers are replaced one at a time (flag event-ttl: unset → 2h)",
        "no node restarts",
    ]


def test_an_image_reaches_each_kind_of_host_in_its_own_way(said):
    why = f"(image: ami-0123456789abcdef0 → {DEBIAN[13]})"
    assert said({"defaults.image": DEBIAN[13]}) == [
        f"3 API servers are replaced one at a time {why}",
        f"the monitor is down while its host is renewed {why}",
        f"4 etcd members fall behind their spec {why}, and none restarts until "
        "`kubespoke etcd roll alpha` or a rollout",
        f"pool work changes for later nodes {why}, leaving 4 nodes outdated",
        "no node restarts",
    ]


def test_an_upgrade_is_named_and_leaves_etcd_alone(said):
    lines = said({"defaults.kubernetes": "1.34.0"})
    assert "replaced one at a time (Kubernetes: 1.34.3 → 1.34.0" in lines[0]
    assert not any("etcd member" in line for line in lines)


@pytest.mark.parametrize(
    ("edits", "line"),
    [
        ({"pools.work.max": 6}, "pool work stays at 4 nodes (max: 8 → 6)"),
        ({"pools.work.min": 5}, "pool work grows from 4 to 5 nodes (min: 2 → 5)"),
        (
            {"pools.work.max": 3},
            "ENDS PODS: pool work shrinks from 4 to 3 nodes (max: 8 → 3), and AWS picks which end",
        ),
        ({"pools": {}}, "ENDS PODS: pool work is removed, which ends 4 nodes"),
        ({"control_plane.api_servers": 5}, "the API servers go from 3 to 5"),
        ({"control_plane.etcd_members": 5}, "etcd hosts are launched: alpha-etcd-3, alpha-etcd-4"),
        ({"control_plane.etcd_quota_mib": 64}, "4 etcd members fall behind their spec (flag quota"),
        ({"control_plane.backup_days": 7}, "LOSES DATA: control_plane.backup_days goes from 30 to"),
        ({"monitor.retention_days": 7}, "LOSES DATA: monitor.retention_days goes from 30 to 7"),
    ],
)
def test_an_edit_is_told_by_what_it_does(said, edits, line):
    lines = said({f"{ALPHA}.{key}": value for key, value in edits.items()})
    assert any(each.startswith(line) for each in lines), lines
    assert ("no node restarts" in lines) == ("ENDS PODS" not in line)


def test_a_role_that_is_taken_out_of_access_is_flagged(said, tmp_path, hub):
    before = deploy("alpha", edited(tmp_path, {f"{ALPHA}.access": {ADA: ["vision"]}}), hub=hub)
    assert said({}, before)[0] == f"CUTS ACCESS: {ADA} leaves vision"


@pytest.mark.parametrize(
    ("key", "wide", "narrow", "line"),
    [
        (
            "pod_roles",
            {"ml/a": {"write": ["s3://data"]}},
            {"ml/a": {"read": ["s3://data/set"], "write": ["s3://data/out"]}},
            "the service account ml/a loses writing s3://data",
        ),
        (
            "pod_roles",
            {"ml/a": {"read": ["s3://data/set", "s3://data/set2"]}},
            {"ml/a": {"read": ["s3://data/set"]}},
            "the service account ml/a loses reading s3://data/set2",
        ),
        ("pod_roles", {"ml/a": {"role": ADA}}, {}, f"the service account ml/a loses {ADA}"),
        (
            "cache.resources",
            {"pods": "all"},
            {"pods": ["ml"]},
            "the cache stops serving pods of all namespaces",
        ),
    ],
)
def test_a_narrower_grant_cuts_access_and_a_wider_one_does_not(tmp_path, key, wide, narrow, line):
    wide, narrow = (
        settings_of(edited(tmp_path, {f"defaults.{key}": value}).read_text(), "alpha")
        for value in (wide, narrow)
    )
    assert list(map(str, losses(wide, narrow))) == [f"CUTS ACCESS: {line}"]
    assert losses(narrow, wide) == []


def test_a_deployed_value_that_is_now_refused_hides_no_loss(tmp_path):
    edits = {"api_server_flags": {"api-audiences": "a"}, "backup_days": 90}
    old = edited(tmp_path, {"defaults.control_plane": edits}).read_text()
    [effect] = losses(settings_of(old, "alpha"), settings_of(DEMO.read_text(), "alpha"))
    assert "from 90 to 30" in effect.message


def test_a_retained_namespace_is_said_to_be_kept():
    urn = "urn:pulumi:a.addons::p::kubespoke:index:Addons$kubernetes:core/v1:Namespace::vision"
    seen = [event("delete", urn, {"kind": "Namespace"}, retained=True)]
    [effect] = explain("a.addons", steps_of(seen, {}, refreshed=False)).effects
    assert (effect.code, str(effect)) == ("kept", "Namespace kept, but no longer managed: vision")


def test_what_was_done_by_hand_is_told_from_what_the_file_asks_for(alpha):
    gone, changed, edited_, *_ = alpha.of("vpc.SecurityGroupIngressRule")
    seen = [
        event("refresh", gone.urn, gone.inputs),
        event("create", gone.urn, new=gone.inputs),
        event("update", changed.urn, changed.inputs | {"toPort": 1}, changed.inputs),
        event("update", edited_.urn, edited_.inputs, edited_.inputs | {"toPort": 1}),
    ]
    changes = explain("alpha", steps_of(seen, inputs(alpha), refreshed=True))
    assert {step.name for step in changes.steps if step.drifted} == {gone.name, changed.name}
    assert sorted(effect.code for effect in changes.effects) == ["drift", "drift", "updated"]


def test_the_three_steps_of_a_replaced_volume_are_one_loss_of_data(alpha):
    volume = alpha.one("ebs.Volume", "alpha-monitor")
    moved = volume.inputs | {"availabilityZone": "us-east-1z"}
    for ops in ("delete-replaced replace", "create-replacement replace delete-replaced"):
        seen = [event(op, volume.urn, volume.inputs, moved) for op in ops.split()]
        assert list(explain("alpha", steps_of(seen, inputs(alpha), refreshed=True)).lines()) == [
            "LOSES DATA: Volume replaced: alpha-monitor (availabilityZone)"
        ]
