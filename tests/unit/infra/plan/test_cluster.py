from ipaddress import IPv4Network
from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from infra.errors import BadInputError
from infra.fleet import Fleet, load_fleet
from infra.plan.addresses import hub_prefix
from infra.plan.cluster import plan_cluster
from infra.plan.hub import plan_hub

EXAMPLE = Path(__file__).parents[4] / "examples" / "7500-nodes.yaml"


def fleet(letters="abc", **cluster):
    zones = [f"us-east-1{letter}" for letter in letters]
    alpha = {
        "cidr": "10.64.0.0/16",
        "max_nodes": 50,
        "kubernetes": "1.34.3",
        "image": "ami-01234567",
    }
    return Fleet(
        name="research",
        region="us-east-1",
        zones=zones,
        hub={"cidr": f"192.168.0.0/{hub_prefix(zones)}", "vpn_cidr": "192.168.4.0/22"},
        spokes_cidr="10.0.0.0/8",
        clusters={"alpha": alpha | cluster},
    )


def plan(letters="abc", **cluster):
    return plan_cluster(fleet(letters, **cluster), "alpha")


def test_7500_nodes_get_five_large_api_servers_and_members_at_pinned_addresses():
    frontier = plan_cluster(load_fleet(EXAMPLE), "frontier")
    api = frontier.api
    assert (api.servers, api.instance_type, api.memory_limit_mib) == (5, "r7i.8xlarge", 192 * 1024)
    assert [str(block) for block in frontier.vpc_blocks] == [
        f"10.{n}.0.0/16" for n in range(72, 76)
    ]
    members = (*frontier.etcd.members, *frontier.events_etcd.members)
    assert [(m.name, m.zone, str(m.address)) for m in members] == [
        ("etcd-0", "us-east-1a", "10.72.8.10"),
        ("etcd-1", "us-east-1b", "10.72.8.139"),
        ("etcd-2", "us-east-1c", "10.72.9.12"),
        ("etcd-3", "us-east-1a", "10.72.8.13"),
        ("etcd-4", "us-east-1b", "10.72.8.142"),
        ("events-etcd-0", "us-east-1a", "10.72.8.20"),
        ("events-etcd-1", "us-east-1b", "10.72.8.149"),
        ("events-etcd-2", "us-east-1c", "10.72.9.22"),
    ]


def test_reordering_or_adding_zones_and_growing_move_no_member():
    assert plan("cab") == plan("abc")
    assert plan("dabc").etcd == plan("abc").etcd
    five = plan(control_plane={"etcd_members": 5}).etcd.members
    assert plan().etcd.members == five[:3]
    assert plan(control_plane={"etcd_members": 1}).etcd.members == five[:1]


def test_etcd_zones_keep_members_in_place_when_an_earlier_zone_is_added():
    pinned = {"etcd_zones": ["us-east-1d", "us-east-1b", "us-east-1c"]}
    before, after = plan("bcd"), plan("abcd", control_plane=pinned, nat="single")
    assert (after.etcd, after.nat_zones) == (before.etcd, ("us-east-1b",))


def test_every_zone_has_a_nat_gateway():
    assert plan("ba").nat_zones == ("us-east-1a", "us-east-1b")


def test_fewer_nodes_never_shrink_a_disk():
    assert plan(max_nodes=1).etcd.disk_gib == plan(max_nodes=7500).etcd.disk_gib


def test_the_memory_limit_follows_the_chosen_host():
    assert plan(control_plane={"api_server_type": "c7i.2xlarge"}).api.memory_limit_mib == 12288


def test_an_unknown_cluster_is_told_the_known_ones():
    with pytest.raises(BadInputError, match="no cluster gamma; choose from alpha"):
        plan_cluster(fleet(), "gamma")


@seed(1)
@settings(deadline=None)
@given(
    letters=st.lists(st.sampled_from("abcdefgh"), min_size=1, unique=True),
    start=st.integers(10 << 24, (11 << 24) - 1),
    length=st.integers(8, 20),
    count=st.sampled_from([1, 3, 5, 7]),
)
def test_subnets_never_overlap_and_every_member_has_a_usable_address(letters, start, length, count):
    cidr = IPv4Network((start, length), strict=False)
    stores = {"etcd_members": count, "events_etcd_members": count}
    whole = fleet(letters, cidr=str(cidr), control_plane=stores)
    cluster, hub = plan_cluster(whole, "alpha"), plan_hub(whole)

    subnets = [net for z in cluster.zones for net in (z.control, z.etcd, z.transit, z.public)]
    hub_subnets = [net for zone in hub.zones for net in (zone.transit, zone.access)]
    assert all(net.subnet_of(next(cidr.subnets(new_prefix=20))) for net in subnets)
    assert all(net.subnet_of(cluster.vpc_blocks[0]) for net in subnets)
    assert all(net.subnet_of(hub.cidr) for net in hub_subnets)
    assert not any(a.overlaps(b) for a, b in combinations(subnets + hub_subnets, 2))

    members = (*cluster.etcd.members, *cluster.events_etcd.members)
    usable = {zone.name: list(zone.etcd)[4:-1] for zone in cluster.zones}
    assert all(member.address in usable[member.zone] for member in members)
    assert len({member.address for member in members}) == 2 * count
