"""Edits of a deployed fleet, through the real program."""

from copy import copy
from dataclasses import replace
from ipaddress import IPv4Network

import pulumi
import pytest

from tests.fleets import DEMO, edited, plan_of
from tests.unit.mocks import FakeAccount, Stack, deploy

ALPHA, WORK = "clusters.alpha", "clusters.alpha.pools.work"
POOL = {"instance_type": "m7i.xlarge", "zone": "us-east-1a", "cidr": "10.64.16.0/22", "max": 8}
RENAMED = {f"{ALPHA}.pools": {"gpu": POOL}}
ELSEWHERE = {
    "region": "us-west-2",
    "zones": ["us-west-2a"],
    f"{WORK}.zone": "us-west-2a",
    "clusters.beta": None,
}
EFS = "fs-0123456789abcdef0"


@pytest.fixture
def update(tmp_path, hub, alpha):
    def run(edits, *, name="alpha", before=alpha, nodes=4, **account):
        sizes = {plan_of("alpha").names.pool_group("work"): nodes}
        stack = Stack(FakeAccount(sizes=sizes, **account), hub.outputs, before)
        try:
            return deploy(name, edited(tmp_path, edits), stack=stack)
        except pulumi.RunError:
            assert (stack.all, stack.account.prepared, stack.account.certificate) == ([], [], None)
            raise

    return run


def changed(stack, kind, change):
    state = copy(stack)
    state.all = [replace(r, inputs=change(r.inputs)) if r.kind == kind else r for r in stack.all]
    return state


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({f"{ALPHA}.pools": {}}, r"work: removing .* end its 4 nodes; .*scale alpha work 0`"),
        (RENAMED, r"work: removing or renaming it would end its 4 nodes"),
        ({f"{WORK}.max": 3}, r"work.max: 3 would have AWS end 1 of its 4 .*scale alpha work 3`"),
        ({f"{WORK}.zone": "us-east-1b"}, "work.zone: this would take the subnet 10.64.16.0/22"),
        ({f"{WORK}.cidr": "10.64.32.0/22"}, "work.cidr: this would take the subnet 10.64.16.0/22"),
        ({f"{ALPHA}.service_cidr": "172.21.0.0/16"}, "service_cidr: .* put back 172.20.0.0/16"),
        ({f"{ALPHA}.monitor.disk_gib": 50}, "monitor.disk_gib: 50 .* set it to 100"),
    ],
)
def test_an_edit_that_would_harm_a_running_cluster_is_refused(update, edits, reason):
    with pytest.raises(pulumi.RunError, match=reason):
        update(edits)


def test_a_max_of_just_the_size_and_a_new_pool_go_through(update):
    more = POOL | {"cidr": "10.64.32.0/22"}
    after = update({f"{WORK}.max": 4, f"{ALPHA}.pools.work-2": more})
    assert after.one("autoscaling.Group", "alpha-work")["maxSize"] == 4
    assert not any(subnet.aliases for subnet in after.of("ec2.Subnet"))


@pytest.mark.parametrize(
    ("key", "value", "taken"),
    [("placement_group", True, "the placement group"), ("mounts", {"/mnt/a": EFS}, EFS)],
)
def test_what_nodes_use_goes_only_once_they_have(update, key, value, taken):
    before = update({f"{WORK}.{key}": value})
    with pytest.raises(pulumi.RunError, match=f"work.{key}: this would take .*{taken}"):
        update({}, before=before)
    assert len(update({}, before=before, nodes=0).all) < len(before.all)


def test_an_empty_pool_is_renamed_and_hands_on_its_subnet(update):
    after = update(RENAMED, nodes=0)
    for kind in ("ec2.Subnet", "ec2.RouteTableAssociation"):
        aliases = after.one(kind, "alpha-pool-gpu-10.64.16.0-us-east-1a").aliases
        assert "alpha-pool-work-10.64.16.0-us-east-1a" in aliases


@pytest.mark.parametrize("edits", [{"zone": "us-east-1b"}, {"cidr": "10.64.16.0/21"}])
def test_a_subnet_that_aws_would_refuse_beside_the_old_one_is_refused_first(update, edits):
    with pytest.raises(pulumi.RunError, match=r"overlaps the deployed subnet 10.64.16.0/22"):
        update({WORK: POOL | edits}, nodes=0)


@pytest.mark.parametrize("witness", ["tags", "settings"])
def test_the_service_cidr_is_known_after_a_failed_first_update_and_from_before_its_tag(
    update, witness
):
    chosen = {"defaults.service_cidr": "172.21.0.0/16"}
    before = update(chosen, before=None)
    if witness == "tags":
        before.outputs = {}
    else:
        before = changed(before, "ebs.Volume", lambda volume: volume | {"tags": {}})
    with pytest.raises(pulumi.RunError, match=r"put back 172.21.0.0/16"):
        update({}, before=before)
    assert update(chosen, before=before).all


@pytest.mark.parametrize("name", ["hub", "alpha", "alpha.addons"])
@pytest.mark.parametrize(
    ("edits", "old"), [({"name": "renamed"}, "demo"), (ELSEWHERE, "us-east-1")]
)
def test_a_fleet_is_neither_renamed_nor_moved(update, hub, alpha, name, edits, old):
    addons = Stack(None, {})
    addons.outputs = {"settings": alpha.outputs["settings"]}
    before = {"hub": hub, "alpha": alpha, "alpha.addons": addons}[name]
    with pytest.raises(pulumi.RunError, match=f"put back {old}. A fleet cannot move") as refusal:
        update(edits, name=name, before=before, hub_is_up=False)
    assert "pulumi up" not in str(refusal.value)


def test_a_stack_is_not_updated_with_another_accounts_credentials(update, hub):
    before = changed(hub, "ec2.Vpc", lambda vpc: vpc | {"ownerId": FakeAccount.id})
    assert update({}, name="hub", before=before).all
    with pytest.raises(pulumi.RunError, match=f"sign in to {FakeAccount.id}"):
        update({}, name="hub", before=before, id="999999999999")


def test_a_renamed_cluster_does_not_take_the_range_of_its_running_self(update):
    cidrs = [("alpha", plan_of("alpha", DEMO).cidr), ("beta", IPv4Network("10.65.0.0/16"))]
    edits = {ALPHA: None, "clusters.gamma": {"cidr": "10.64.0.0/16", "max_nodes": 10}}
    with pytest.raises(pulumi.RunError, match="overlaps the running cluster alpha"):
        update(edits, name="gamma", before=None, cidrs=cidrs)
    assert update(edits, name="gamma", before=None, cidrs=cidrs[1:]).all
