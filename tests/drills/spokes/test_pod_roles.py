"""A pod that runs the real SDK, with nothing but what the add-ons give it."""

import json
import sysconfig

import pytest

from sandbox.network.addresses import CLOUD_PORT, ROUTER
from spokes.addons.pod_roles import with_pod_role
from tests.waiting import eventually

IMAGE = "registry.example.com/boto3:1"
BUCKET = "pod-roles-drill"
LIBRARIES = ("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "urllib3")
SCRIPT = f"""
import boto3, sys
try:
    boto3.client("s3").put_object(Bucket="{BUCKET}", Key="runs/" + sys.argv[1], Body=b"weights")
    print("written")
except Exception as error:
    print(error)
"""


def attempt(demo, name, account, **environment):
    """What a pod of that account says when it has tried to write."""
    environment |= {
        "AWS_ENDPOINT_URL": f"http://{ROUTER}:{CLOUD_PORT}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PYTHONPATH": "/opt/sdk",
    }
    container = {
        "name": "main",
        "image": IMAGE,
        "command": ["python3", "-c", SCRIPT, name],
        "env": [{"name": key, "value": value} for key, value in environment.items()],
    }
    spec = {"serviceAccountName": account, "restartPolicy": "Never", "containers": [container]}
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": with_pod_role(spec),
    }
    demo.kubectl("beta", "create", "-f", "-", stdin=json.dumps(pod))
    try:
        return eventually(lambda: demo.kubectl("beta", "logs", name), seconds=180, interval=2)
    finally:
        demo.kubectl("beta", "delete", "pod", name, "--wait=false")


@pytest.mark.slow
def test_a_pod_with_a_mapped_account_writes_to_its_bucket_and_one_without_cannot(demo):
    libraries = sysconfig.get_path("purelib")
    copies = [f"--copy={libraries}/{name}:/opt/sdk/{name}" for name in LIBRARIES]
    demo.run("image", IMAGE, "--package", "python3", *copies)
    demo.aws("s3", "create_bucket", Bucket=BUCKET)
    entry = {
        "write": [f"s3://{BUCKET}/runs"],
        "policies": ["arn:aws:iam::aws:policy/AmazonEC2ReadOnlyAccess"],
    }
    hosts = demo.settled("beta")
    try:
        with demo.editing({"clusters.beta.pod_roles": {"default/trainer": entry}}):
            demo.up("beta")
            demo.up("beta.addons")
            assert attempt(demo, "mapped", "trainer") == "written\n"
            assert "Unable to locate credentials" in attempt(demo, "plain", "default")
            told = demo.kubectl("beta", "get", "configmap", "aws-role-trainer", "-o", "json")
            mistaken = attempt(demo, "copied", "default", **json.loads(told)["data"])
            assert "(AccessDenied) when calling the AssumeRoleWithWebIdentity" in mistaken
            demo.up("beta", "--refresh", "--expect-no-changes")
    finally:
        demo.up("beta.addons")
        demo.up("beta")
    listed = demo.aws("s3", "list_objects_v2", Bucket=BUCKET)["Contents"]
    assert [each["Key"] for each in listed] == ["runs/mapped"]
    assert demo.settled("beta") == hosts
