import pytest
from werkzeug.test import Client
from werkzeug.wrappers import Request, Response

from sandbox.cloud.changes import PATH, Changes


@Request.application
def service(request):
    return Response(status=400 if "Refused" in request.form else 200)


@pytest.fixture
def client():
    return Client(Changes(service))


def call(client, region, name, **form):
    scope = f"AWS4-HMAC-SHA256 Credential=key/20260101/{region}/{name}/aws4_request"
    client.post("/", data=form, headers={"Authorization": scope})


def test_only_accepted_writes_to_compute_and_network_count(client):
    call(client, "eu-west-1", "ec2", Action="RunInstances")
    call(client, "eu-west-1", "elasticloadbalancing", Action="RegisterTargets")
    call(client, "us-east-1", "ec2", Action="DescribeInstances")
    call(client, "us-east-1", "ec2", Action="RunInstances", Refused="yes")
    call(client, "us-east-1", "sts", Action="AssumeRole")
    assert client.get(PATH).json == {"regions": {"eu-west-1": 2}, "restarts": {}}


def test_a_stop_is_remembered_after_the_instance_has_started_again(client):
    for action in ("StopInstances", "StartInstances", "RebootInstances"):
        call(client, "us-east-1", "ec2", Action=action, **{"InstanceId.1": "i-1"})
    assert client.get(PATH).json["restarts"] == {"i-1": 2}
