import json
import os
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pulumi
import pulumi_kubernetes
import pytest

from infra.errors import KubespokeError
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.credentials import stack as stack_access
from kubespoke.operations.clients.https import HubUnreachableError
from spokes.addons.shipped import OWN
from tests.fleets import DEMO, LARGE
from tests.unit.mocks import FakeAccount, Stack, deploy

GOLDEN = Path(__file__).parents[2] / "golden"


def deployed(name, fleet=DEMO, *, answer=((200, b"ok"),), stack=None, found=None):
    """`found` is what the API has at each path that is asked for."""
    api = nullcontext(mock.Mock(if_there=lambda *_: found))
    with (
        mock.patch.multiple(
            stack_access,
            balancer_name=lambda *_: "api.elb.test",
            published_bundle=lambda *_: "bundle",
            trusting=lambda _: None,
            call=mock.Mock(side_effect=answer),
        ),
        mock.patch("kubespoke.operations.addons.balancer_name", return_value="api.elb.test"),
        mock.patch("kubespoke.operations.clients.kubernetes.operator_api", return_value=api),
    ):
        return deploy(name, fleet, stack=stack)


def test_a_users_own_installation_is_not_overwritten_but_one_of_a_killed_update_is():
    with pytest.raises(pulumi.RunError, match=r"(?s)addons.metrics_server: .*addons.ebs_csi: "):
        deployed("frontier.addons", LARGE, found={"metadata": {}})
    assert deployed("frontier.addons", LARGE, found={"metadata": {"labels": OWN}}).all


def test_urns_are_the_checked_in_ones():
    """A renamed resource would be applied under its new name, and then deleted under the old."""
    urns = sorted(resource.urn for resource in deployed("frontier.addons", LARGE).all)
    golden = GOLDEN / "frontier.addons.urns"
    if os.environ.get("ADD_URNS"):
        known = golden.read_text().split() if golden.exists() else []
        golden.write_text("\n".join(sorted({*known, *urns})) + "\n")
    assert urns == golden.read_text().split()


def test_every_type_is_one_of_the_sdks():

    known = Path(pulumi_kubernetes.__file__).read_text()
    types = {each.type for each in deployed("frontier.addons", LARGE).all}
    assert {kind for kind in types if f'"{kind}"' not in known} == {"kubespoke:index:Addons"}


def test_the_provider_names_its_cluster_and_ignores_the_users_kubeconfig(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/home/ada/.kube/config")
    monkeypatch.setenv("PULUMI_K8S_DELETE_UNREACHABLE", "true")
    provider = deployed("alpha.addons").one("pulumi.kubernetes")
    assert provider["clusterIdentifier"] == "012345678901/us-east-1/demo/alpha"
    assert provider["deleteUnreachable"] == "false"
    [cluster] = json.loads(provider["kubeconfig"])["clusters"]
    assert cluster["cluster"]["server"] == "https://api.elb.test"


@pytest.mark.parametrize(
    ("answer", "advice"),
    [(HubUnreachableError("silence"), "connect the VPN"), ([(500, b"")], "kubespoke status alpha")],
)
def test_without_its_api_the_stack_registers_nothing(answer, advice):
    stack = Stack(FakeAccount(), {})
    with pytest.raises(pulumi.RunError, match=f"API of alpha cannot be used.*{advice}"):
        deployed("alpha.addons", answer=answer, stack=stack)
    assert stack.all == []


def test_credentials_of_another_account_are_refused():
    with (
        mock.patch.object(stack_access.LiveAccount, "connect", return_value=FakeAccount()),
        pytest.raises(KubespokeError, match="credentials are for 012345678901"),
    ):
        stack_access.stack_credential("999999999999", ClusterNames("demo", "alpha", "r"), None)
