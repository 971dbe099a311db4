"""A job arrives: hundreds of pods at once, each of which fills a node."""

import time

from agent.kubernetes import ClusterApi
from benchmarks.loadtest.plane import Plane
from benchmarks.loadtest.waiting import until
from infra.plan.manifests import manifest
from infra.protocol.gangs import COSCHEDULING_API, GANG_LABEL

_SETS = "/apis/apps/v1/namespaces/default/statefulsets"
_PODS = "/api/v1/namespaces/default/pods"
_WHOLE_NODE = {"name": "trainer", "image": "none", "resources": {"limits": {"nvidia.com/gpu": 8}}}


async def burst(plane: Plane, user: ClusterApi, name: str, pods: int) -> float:
    """The seconds from creating a StatefulSet until all its pods are ready. It leaves none."""

    async def all_ready() -> bool:
        status = (await plane.admin.call("GET", f"{_SETS}/{name}"))["status"]
        return bool(status.get("readyReplicas") == pods)

    labels, started = {GANG_LABEL: name}, time.monotonic()
    if plane.cluster.plan.gang_scheduling:
        gang = manifest(COSCHEDULING_API, "PodGroup", name, spec={"minMember": pods})
        await user.raw("POST", f"/apis/{COSCHEDULING_API}/namespaces/default/podgroups", gang)
    spec = {
        "replicas": pods,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [_WHOLE_NODE]}},
    }
    await user.raw("POST", _SETS, {"metadata": {"name": name}, "spec": spec})
    await until(f"{pods} pods to be ready", all_ready, 300)
    taken = time.monotonic() - started

    async def none_left() -> bool:
        gone = await plane.admin.call("DELETE", _PODS, {"gracePeriodSeconds": 0})
        return not gone["items"]

    await plane.admin.raw("DELETE", f"{_SETS}/{name}")
    await until("the pods to go", none_left, 120)
    return taken
