import pulumi
import pytest

from tests.fleets import edited
from tests.unit.mocks import FakeAccount, Stack, deploy

A, B, C, D = (f"us-east-1{letter}" for letter in "abcd")
ALPHA = "clusters.alpha"


def live(stack):
    return FakeAccount(live=[volume["tags"] for volume in stack.of("ebs.Volume")])


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        (
            {f"{ALPHA}.control_plane.etcd_members": 1},
            "members: 1 would delete etcd-1 and etcd-2, and etcd cannot shrink; set it to 3",
        ),
        ({"zones": [A, B, D]}, f"would move etcd-2 from {C} to {D}; keep {A}, {B}, {C} in it"),
        ({"zones": [A, B]}, f"would move etcd-2 from {C} to {A}"),
        ({f"{ALPHA}.control_plane.etcd_zones": [B]}, f"would move events-etcd-0 from {A} to {B}"),
        (
            {f"{ALPHA}.cidr": "10.70.0.0/16", f"{ALPHA}.pools": {}},
            "cidr: 10.70.0.0/16 would move every member to a new VPC; put back the CIDR whose "
            "first block is 10.64.0.0/16",
        ),
        ({f"{ALPHA}.cidr": "10.64.0.0/17"}, "cidr: 10.64.0.0/17 would move every member"),
        ({"name": "renamed"}, "name: renamed would give the cluster new keys"),
    ],
)
def test_an_edit_that_drops_or_moves_a_member_registers_nothing(tmp_path, alpha, edits, reason):
    stack = Stack(live(alpha), {})
    with pytest.raises(pulumi.RunError) as refusal:
        deploy("alpha", edited(tmp_path, edits), stack=stack)
    assert str(refusal.value).count(reason) == 1
    assert (stack.all, stack.account.prepared) == ([], [])


def test_a_disk_can_grow_and_then_not_shrink(tmp_path, alpha):
    larger = edited(tmp_path, {f"{ALPHA}.control_plane.etcd_disk_gib": 80})
    grown = deploy("alpha", larger, account=live(alpha))
    with pytest.raises(pulumi.RunError, match=r"etcd_disk_gib: 64 .* cannot shrink; set it to 80"):
        deploy("alpha", edited(tmp_path, {}), account=live(grown))


@pytest.mark.parametrize("tagged", [True, False], ids=["tagged", "from before the tag"])
def test_a_later_default_does_not_upgrade_a_deployed_etcd(tmp_path, tagged):
    def on(kubernetes, etcd=None):
        chosen = {f"{ALPHA}.control_plane.etcd_version": etcd} if etcd else {}
        upstream = {"defaults.binaries": "upstream", "defaults.kubernetes": kubernetes}
        return edited(tmp_path, upstream | chosen)

    def versions(stack):
        return {tags["kubespoke:etcd"] for tags in live(stack).live if "kubespoke:member" in tags}

    old, new = (deploy("alpha", on(version)) for version in ("1.36.8", "1.37.3"))
    assert (versions(old), versions(new)) == ({"3.5.37"}, {"3.6.18"})
    account = live(old)
    for tags in account.live if not tagged else ():
        tags.pop("kubespoke:etcd", None)
    with pytest.raises(pulumi.RunError, match=r'"3.5.37" to stay on 3.5, or "3.6.18" to upgrade'):
        deploy("alpha", on("1.37.3"), account=account)
    assert versions(deploy("alpha", on("1.37.3", "3.5.37"), account=account)) == {"3.5.37"}
    assert versions(deploy("alpha", on("1.37.3"), account=live(new))) == {"3.6.18"}


def test_lowering_max_nodes_below_the_five_member_size_is_refused(tmp_path):
    sized = {f"{ALPHA}.control_plane": None}
    large = deploy("alpha", edited(tmp_path, sized | {f"{ALPHA}.max_nodes": 2500}))
    with pytest.raises(pulumi.RunError, match=r"would delete etcd-3 and etcd-4.*set it to 5"):
        deploy("alpha", edited(tmp_path, sized), account=live(large))


@pytest.mark.parametrize(
    "edits",
    [
        {"zones": [D, C, B, A]},
        {f"{ALPHA}.control_plane.etcd_members": 5, f"{ALPHA}.control_plane.events_etcd_members": 3},
        {f"{ALPHA}.cidr": "10.64.0.0/15", "clusters.beta": None},
    ],
)
def test_growth_leaves_every_member_where_it_is(tmp_path, alpha, edits):
    after = deploy("alpha", edited(tmp_path, edits), account=live(alpha))
    for kind in ("ebs.Volume", "ec2.NetworkInterface"):
        for before in alpha.of(kind):
            assert after.one(kind, before.name).inputs == before.inputs


def test_the_fix_that_a_zone_refusal_names_works(tmp_path):
    account = live(deploy("alpha", edited(tmp_path, {"zones": [A, B]})))
    with pytest.raises(pulumi.RunError, match=rf"etcd_zones to \[{A}, {B}\]"):
        deploy("alpha", account=account)
    fixed = deploy(
        "alpha", edited(tmp_path, {f"{ALPHA}.control_plane.etcd_zones": [A, B]}), account=account
    )
    assert [volume["availabilityZone"] for volume in fixed.of("ebs.Volume")] == [A, B, A, A, A]


def test_another_projects_cluster_of_the_same_name_is_not_in_the_way(alpha):
    other = {"kubespoke:fleet": "other", "kubespoke:project": "other", "kubespoke:zone": D}
    account = FakeAccount(live=[tags | other for tags in live(alpha).live])
    assert len(deploy("alpha", account=account).of("ec2.Instance")) == 5
