from dataclasses import replace
from datetime import UTC, datetime

import boto3
import pytest
from botocore.stub import Stubber

from agent.api.pools.decision import BlockGroup, desired_size, node_patch
from agent.api.pools.topology import LAG_SECONDS, Topology
from infra.protocol.capacity_blocks import RECLAIM_LABEL, Block
from infra.protocol.topology import EFA_LABEL, ZONE_ID_LABEL

GROUP = BlockGroup(name="g", pool="gpu", block="cr-1", most=8, desired=0, running=0)
BLOCK = Block(id="cr-1", state="active", instances=4, start=0, end=2800, reclaim=1000)


@pytest.mark.parametrize(
    ("desired", "running", "room", "filled", "size"),
    [
        pytest.param(0, 0, 4, False, 4, id="it fills at the start"),
        pytest.param(0, 0, 16, False, 8, id="up to its max"),
        pytest.param(1, 1, 4, True, 1, id="its operator has scaled it down"),
        pytest.param(3, 0, 0, True, 0, id="it launches nothing before the start"),
        pytest.param(4, 4, 0, True, 4, id="no node is ended at the end"),
        pytest.param(4, 1, 0, True, 1, id="none that AWS takes is launched again"),
        pytest.param(6, 6, 4, False, 6, id="the next Block is smaller"),
    ],
)
def test_a_pool_follows_its_block(desired, running, room, filled, size):
    group = replace(GROUP, desired=desired, running=running)
    assert desired_size(group, room, filled=filled) == size


@pytest.mark.parametrize(("kind", "minutes"), [("p5.48xlarge", 30), ("p6e-gb200.36xlarge", 60)])
def test_aws_takes_a_blocks_nodes_before_its_end(kind, minutes):
    dates = dict.fromkeys(("StartDate", "EndDate"), datetime(2027, 1, 1, tzinfo=UTC))
    held = {"CapacityReservationId": "cr-1", "State": "active", "TotalInstanceCount": 1}
    block = Block.read(held | dates | {"InstanceType": kind})
    assert block.end - block.reclaim == 60 * minutes


def patched(node, patch):
    def present(values):
        return {key: value for key, value in values.items() if value is not None}

    labels = present(node["metadata"]["labels"] | patch["metadata"]["labels"])
    return {"metadata": {"labels": labels}, "spec": present(node["spec"] | patch["spec"])}


@pytest.mark.parametrize("spec", [{}, {"unschedulable": True}], ids=["free", "cordoned by hand"])
def test_a_node_is_cordoned_for_its_blocks_end_and_an_extension_leaves_it_as_it_was(spec):
    fresh = {"metadata": {"labels": {}}, "spec": spec}
    assert node_patch(fresh, BLOCK, 399, 600) is None
    marked = patched(fresh, node_patch(fresh, BLOCK, 400, 600))
    assert marked["metadata"]["labels"][RECLAIM_LABEL] == "1000"
    assert marked["spec"] == {"unschedulable": True}
    assert node_patch(marked, BLOCK, 500, 600) is node_patch(marked, None, 500, 600) is None
    assert patched(marked, node_patch(marked, replace(BLOCK, reclaim=9000), 500, 600)) == fresh


def test_places_are_asked_for_a_hundred_at_a_time_and_a_late_one_is_waited_for():
    def node(name, created="1970-01-01T01:00:00Z", efa=True):
        labels = {"topology.kubernetes.io/zone": "us-east-1a"} | (
            {EFA_LABEL: "true"} if efa else {}
        )
        return {"name": name, "creationTimestamp": created, "labels": labels}

    ids = [f"i-{number}" for number in range(200)]
    nodes = [
        *map(node, ids),
        node("late"),
        node("never", "1970-01-01T00:00:00Z"),
        node("cpu", efa=False),
    ]
    with Stubber(boto3.client("ec2", "us-east-1")) as ec2:
        for batch in (ids[:100], ids[100:]):
            placed = [{"InstanceId": id_, "NetworkNodes": ["nn-a", "nn-b", id_]} for id_ in batch]
            ec2.add_response(
                "describe_instance_topology", {"Instances": placed}, {"InstanceIds": batch}
            )
        ec2.add_response("describe_instance_topology", {}, {"InstanceIds": ["late", "never"]})
        zones = [{"ZoneName": "us-east-1a", "ZoneId": "use1-az4"}]
        ec2.add_response("describe_availability_zones", {"AvailabilityZones": zones})
        labels = Topology(api=None, ec2=ec2.client).labels(nodes, 3600 + LAG_SECONDS)
    assert labels.keys() == {*ids, "never", "cpu"}
    assert labels["never"] == labels["cpu"] == {ZONE_ID_LABEL: "use1-az4"}
    assert labels["i-7"] == labels["cpu"] | {
        f"topology.k8s.aws/network-node-layer-{layer}": name
        for layer, name in ((1, "nn-a"), (2, "nn-b"), (3, "i-7"))
    }
