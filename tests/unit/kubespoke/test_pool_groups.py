from types import SimpleNamespace

import boto3
import pytest
from botocore.stub import Stubber

from infra.errors import KubespokeError
from infra.plan.names import ClusterNames
from kubespoke.operations.clients.https import UnavailableError
from kubespoke.operations.pools.groups import Groups


@pytest.mark.parametrize(
    ("code", "message", "status", "passes"),
    [
        ("Throttling", "Rate exceeded", 400, True),
        ("ServiceUnavailable", "", 503, True),
        ("ValidationError", "Instance Id not found - No managed instance found for i-1", 400, True),
        ("ValidationError", "would violate group's min size constraint", 400, False),
        ("AccessDenied", "", 403, False),
    ],
)
def test_scaling_pauses_for_what_passes_and_stops_for_the_rest(code, message, status, passes):
    stub = Stubber(boto3.client("autoscaling", "us-east-1"))
    stub.add_client_error("terminate_instance_in_auto_scaling_group", code, message, status)
    account = SimpleNamespace(session=SimpleNamespace(client=lambda *_, **__: stub.client))
    with stub, pytest.raises(KubespokeError) as caught:
        Groups(account, ClusterNames("demo", "a", "us-east-1")).terminate("i-1", decrement=True)
    assert isinstance(caught.value, UnavailableError) == passes
