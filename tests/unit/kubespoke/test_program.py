import os
from pathlib import Path

import pulumi
import pytest

from tests.fleets import edited
from tests.unit.mocks import FakeAccount, Stack, deploy

GOLDEN = Path(__file__).parent.parent / "golden"


def refusal(name, fleet, account=None):
    stack = Stack(account or FakeAccount(), {})
    with pytest.raises(pulumi.RunError) as raised:
        deploy(name, fleet, stack=stack)
    assert stack.all == []
    return str(raised.value)


@pytest.mark.parametrize("name", ["hub", "alpha", "frontier"])
def test_urns_are_the_checked_in_ones(request, name):
    """A URN that leaves a list deletes a live resource, unless its successor has an alias."""
    urns = sorted(resource.urn for resource in request.getfixturevalue(name).all)
    golden = GOLDEN / f"{name}.urns"
    if os.environ.get("ADD_URNS"):
        known = golden.read_text().split() if golden.exists() else []
        golden.write_text("\n".join(sorted({*known, *urns})) + "\n")
    assert urns == golden.read_text().split()


def test_stack_outputs_keep_their_names(hub, alpha):
    assert hub.outputs.keys() >= {
        "vpc_id",
        "transit_gateway_id",
        "hub_route_table_id",
        "spokes_route_table_id",
    }
    assert alpha.outputs.keys() >= {"vpc_id", "api_url", "api_group", "bucket"}


def test_a_clusters_stack_holds_no_kubernetes_resource(alpha):
    assert {resource.type.split(":")[0] for resource in alpha.all} == {"aws", "kubespoke", "pulumi"}


def test_an_unknown_stack_is_told_the_known_ones(tmp_path):
    message = refusal("gamma", edited(tmp_path, {}))
    assert "no stack named gamma; use one of hub, alpha, beta" in message


def test_a_cluster_without_its_hub_is_told_to_bring_it_up(tmp_path):
    message = refusal("alpha", edited(tmp_path, {}), FakeAccount(hub_is_up=False))
    assert message.endswith("run `pulumi up -s hub` first")


@pytest.mark.parametrize("stack", ["hub", "alpha"])
def test_every_stack_reports_every_problem_of_the_fleet_file(tmp_path, stack):
    edits = {"clusters.beta.cidr": "10.64.0.0/16", "clusters.alpha.control_plane.etcd_members": 4}
    message = refusal(stack, edited(tmp_path, edits))
    assert "clusters.beta.cidr" in message
    assert "clusters.alpha.control_plane.etcd_members" in message


def test_the_longest_names_fit_every_aws_limit(tmp_path):
    name = "a" * 32
    cluster = {"cidr": "10.70.0.0/16", "max_nodes": 10}
    stack = deploy(name, edited(tmp_path, {"name": "f" * 32, f"clusters.{name}": cluster}))
    assert len({role["name"] for role in stack.of("iam.Role")}) == 4
