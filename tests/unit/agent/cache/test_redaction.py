import json
from copy import deepcopy

import pytest

from agent.watch_cache.resource import Resource

APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
CONTAINER = {
    "image": "kept",
    "env": [{"name": "TOKEN", "value": "hunter2"}],
    "command": ["hunter2"],
    "args": ["hunter2"],
    "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "a", "value": "hunter2"}]}},
}
POD = {"spec": {"containers": [CONTAINER], "initContainers": [CONTAINER]}}


def served(name, body):
    about = {"name": "p", "resourceVersion": "1", "annotations": {APPLIED: json.dumps(body)}}
    resource = Resource(name=name, namespaces=None, api_version="v1", described={"kind": "K"})
    return resource.item(deepcopy({"metadata": about} | body)).encoded.decode()


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("pods", POD),
        ("statefulsets.apps", {"spec": {"template": POD}}),
        ("controllerrevisions.apps", {"data": {"spec": {"template": POD}}}),
        ("jobsets.jobset.x-k8s.io", {"spec": {"replicatedJobs": [{"template": POD}]}}),
    ],
)
def test_no_pod_reads_anothers_command_or_variables(name, body):
    assert "hunter2" not in served(name, body)
    assert "kept" in served(name, body)


def test_other_objects_are_served_whole():
    body = {"data": {"env": "a", "containers": "b"}}
    document = json.loads(served("configmaps", body))
    assert document["data"] == body["data"]
    assert APPLIED in document["metadata"]["annotations"]
