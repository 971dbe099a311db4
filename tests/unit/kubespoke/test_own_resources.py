"""examples/own-resources, under mocks."""

import runpy
from unittest import mock

from kubespoke import program
from tests.fleets import ROOT
from tests.unit.mocks import deploy


def main():
    runpy.run_path(ROOT / "examples/own-resources/__main__.py")


def test_the_hub_gets_nothing_more(hub):
    assert {each.urn for each in deploy("hub", main=main).all} == {each.urn for each in hub.all}


def test_a_resource_joins_a_clusters_stack_with_its_provider_and_outputs(alpha):
    stack = deploy("alpha", main=main)
    own = stack.one("sns.TopicSubscription", "on-call")
    assert own["topic"] == alpha.outputs["alerts_topic"]
    assert own.provider.startswith(stack.one("pulumi.aws").urn)
    assert {each.urn for each in stack.all} == {own.urn, *(each.urn for each in alpha.all)}


def test_an_object_joins_one_clusters_add_ons_with_that_clusters_provider():
    with mock.patch.object(program, "reachable_kubeconfig", return_value={"current-context": "a"}):
        alpha, beta = (deploy(f"{name}.addons", main=main) for name in ("alpha", "beta"))
    own = alpha.one("kubernetes.ResourceQuota", "gpus")
    assert own.provider.startswith(alpha.one("pulumi.kubernetes").urn)
    assert beta.of("kubernetes.ResourceQuota") == []
