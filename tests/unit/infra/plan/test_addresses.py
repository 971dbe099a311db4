from ipaddress import IPv4Network as Net

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from infra.plan import addresses


@pytest.mark.parametrize(
    ("kind", "zone_a", "zone_h"),
    [
        ("control", "10.64.0.0/24", "10.64.7.0/24"),
        ("etcd", "10.64.8.0/27", "10.64.11.128/27"),
        ("transit", "10.64.8.32/28", "10.64.11.160/28"),
        ("public", "10.64.8.48/28", "10.64.11.176/28"),
        ("hub-access", "10.64.0.0/27", "10.64.1.192/27"),
        ("hub-transit", "10.64.0.32/28", "10.64.1.224/28"),
    ],
)
def test_slots_never_move_because_live_subnets_hold_them(kind, zone_a, zone_h):
    slots = [addresses.subnet(Net("10.64.0.0/16"), kind, f"us-east-1{z}") for z in "ah"]
    assert slots == [Net(zone_a), Net(zone_h)]


@pytest.mark.parametrize(
    ("prefixlen", "prefixes", "nodes"),
    [(28, 1, 0), (25, 1, 6), (22, 1, 55), (22, 3, 18), (16, 1, 3583), (15, 1, 7166), (15, 3, 2388)],
)
def test_seven_eighths_of_each_pool_subnet_hold_prefixes(prefixlen, prefixes, nodes):
    assert addresses.pool_capacity(prefixlen, prefixes) == nodes


def test_a_vpc_takes_only_the_blocks_that_are_used():
    pools = [Net("10.76.0.0/15"), Net("10.72.16.0/20"), Net("10.74.8.0/24")]
    blocks = addresses.vpc_blocks(Net("10.72.0.0/13"), pools)
    assert blocks == tuple(Net(f"10.{n}.0.0/16") for n in (72, 74, 76, 77))
    assert addresses.vpc_blocks(Net("10.72.64.0/18"), []) == (Net("10.72.64.0/18"),)


RANGES = st.builds(
    lambda n, length: Net((f"10.0.{n}.0", length), strict=False),
    st.integers(0, 31),
    st.integers(20, 24),
)


@seed(1)
@settings(deadline=None)
@given(taken=st.lists(RANGES, max_size=8), length=st.integers(20, 24))
def test_the_free_range_is_the_first_that_a_full_search_finds(taken, length):
    within = Net("10.0.0.0/20")
    free = (n for n in within.subnets(new_prefix=length) if not any(map(n.overlaps, taken)))
    assert addresses.free_range(within, length, taken) == next(free, None)
