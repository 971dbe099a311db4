from itertools import pairwise

import pytest

from infra.plan.instance_types import control_plane_gib
from infra.plan.sizing import MAX_NODES, memory_limit_mib, size_for


@pytest.mark.parametrize(
    ("nodes", "replicas", "heap_gb", "api_server_type"),
    [
        (75, 3, 0.7, "m7i.large"),
        (750, 3, 7, "m7i.2xlarge"),
        (2499, 3, 23.32, "r7i.2xlarge"),
        (2500, 5, 23.33, "r7i.2xlarge"),
        (7500, 5, 70, "r7i.8xlarge"),
    ],
)
def test_the_control_plane_is_sized_from_its_nodes(nodes, replicas, heap_gb, api_server_type):
    size = size_for(nodes)
    assert (size.api_servers, size.etcd_members, size.events_etcd_members) == (
        replicas,
        replicas,
        3,
    )
    assert (size.heap_gb, size.api_server_type) == (heap_gb, api_server_type)


def test_more_nodes_never_get_less_and_the_heap_can_always_double():
    for small, large in pairwise(map(size_for, range(1, MAX_NODES + 1))):
        for field, value in vars(small).items():
            grown = getattr(large, field)
            assert (control_plane_gib(str(value)) or value) <= (
                control_plane_gib(str(grown)) or grown
            )
        assert 2 * large.heap_gb * 10**9 <= memory_limit_mib(large.api_server_type) * 2**20


@pytest.mark.parametrize(
    ("kind", "gib"),
    [("m7i.large", 8), ("m6a.xlarge", 16), ("r7i.12xlarge", 384), ("c5.9xlarge", 72)],
)
def test_memory_follows_from_family_and_size(kind, gib):
    assert control_plane_gib(kind) == gib
