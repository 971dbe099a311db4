"""A pool grows, outlives a new image, is refreshed and shrinks, around running pods."""

import pytest

from tests.drills.pods import ready_nodes, servers, start_servers, stop_servers
from tests.drills.reports import status
from tests.waiting import eventually

NEW_IMAGE = "ami-0fedcba9876543210"


def scale(demo, *arguments, **options):
    return demo.operator("kubespoke", "scale", "alpha", "work", *arguments, **options)


def images(demo):
    listed = demo.tagged("instances", cluster="alpha", role="node")
    return {e["InstanceId"]: e["ImageId"] for e in listed if e["State"]["Name"] == "running"}


def running(demo):
    return {
        pod["metadata"]["uid"]: pod["status"]["containerStatuses"][0]["state"]["running"]
        for pod in servers(demo, "alpha")
    }


def await_nodes(demo, wanted):
    eventually(
        lambda: set(ready_nodes(demo, "alpha")) == set(images(demo)) == wanted,
        seconds=180,
        interval=2,
    )


@pytest.mark.slow
def test_a_grown_pool_keeps_its_nodes_and_pods_until_scale_takes_the_idle_ones(demo):
    scale(demo, 3)
    first, second, third = nodes = sorted(ready_nodes(demo, "alpha"))
    try:
        start_servers(demo, "alpha", {"one": first, "two": second, "three": third})
        pods = running(demo)
        with demo.editing({"clusters.alpha.pools.work.image": NEW_IMAGE}):
            demo.up("alpha", "--refresh")
            pool = status(demo, "alpha")["pools"]["work"]
            assert (pool["desired"], pool["ready"], pool["outdated"]) == (3, 3, nodes)
            assert running(demo) == pods

            assert "give --yes to end them" in scale(demo, 2, succeeds=False)
            assert running(demo) == pods

            demo.kubectl("alpha", "delete", "pod", "three")
            pods = running(demo)
            assert "2 out of date still run pods" in scale(demo, "--refresh", "--no-wait")
            [new] = (node for node, image in images(demo).items() if image == NEW_IMAGE)
            await_nodes(demo, {first, second, new})

            # The new node is the idle one, though Auto Scaling would end an outdated one first.
            scale(demo, 2)
            await_nodes(demo, {first, second})
            assert running(demo) == pods
            assert status(demo, "alpha")["pools"]["work"]["cordoned"] == []
    finally:
        stop_servers(demo, "alpha")
        demo.up("alpha")
        scale(demo, 2)
    # Putting the image back made one more version of the template.
    scale(demo, "--refresh")
    assert images(demo).keys().isdisjoint(nodes)
    await_nodes(demo, set(images(demo)))
