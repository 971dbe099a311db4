"""One node leaves a Service that spans all nodes, and every node watches that Service."""

import asyncio
from functools import partial

from benchmarks.loadtest.cluster import ADMIN
from benchmarks.loadtest.concurrency import AS_CLIENT_GO, Watch, for_each, open_watches
from benchmarks.loadtest.machine import Machine
from benchmarks.loadtest.meters import bytes_written
from benchmarks.loadtest.plane import Plane, control_plane
from benchmarks.loadtest.plans import POOL, plan_for
from benchmarks.loadtest.report import Trial
from sandbox.nodes import objects
from sandbox.nodes.simulation import NODES, POD_ADDRESSES
from sandbox.waiting import until

_CORE = "/api/v1/namespaces/default"
_PATHS = {
    "endpoints": f"{_CORE}/endpoints",
    "endpointslices": "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
}
_LABELS = {"app": "everywhere"}
# Nothing here sends heartbeats, so nothing may miss them.
_CONTROLLERS = "endpoints-controller,endpointslice-controller,serviceaccount-controller"


async def endpoints(trial: Trial) -> None:
    served = {"resources": {"endpointslices.discovery.k8s.io": ["default"]}}
    plan = plan_for(trial.largest, cache=served)
    async with control_plane(plan, trial.scratch) as plane:
        await plane.start_controllers(f"--controllers={_CONTROLLERS}")
        trial.say(f"putting a pod on each of {trial.largest:,} nodes")
        await _span(plane, trial.largest)
        cache = plane.cluster.boot_cache(plane.api, trial.largest)
        old = await _depart(trial, plane, "Endpoints", plane.api, "endpoints")
        sliced = await _depart(trial, plane, "EndpointSlices", plane.api, "endpointslices")
        cached = await _depart(trial, plane, "the cache", cache, "endpointslices")
    trial.find("API server bytes for Endpoints, against EndpointSlices", old / sliced, "times")
    trial.find("API server bytes for EndpointSlices, against the cache", sliced / cached, "times")


async def _span(plane: Plane, count: int) -> None:
    async def add(number: int) -> None:
        name = objects.node_name(number)
        await plane.admin.raw("POST", NODES, objects.node(name, POOL))
        spec = {"nodeName": name, "containers": [{"name": "agent", "image": "none"}]}
        wanted = {"metadata": {"name": name, "labels": _LABELS}, "spec": spec}
        pod = await plane.admin.call("POST", f"{_CORE}/pods", wanted)
        status = objects.running(pod, str(POD_ADDRESSES[number + 1]))
        await plane.admin.raw("PATCH", f"{_CORE}/pods/{name}/status", status)

    async def all_listed() -> bool:
        slices, _ = await plane.admin.read_all(_PATHS["endpointslices"], {})
        listed = [each for one in slices for each in one["endpoints"] or ()]
        return sum(each["conditions"]["ready"] for each in listed) == count

    await for_each(range(count), add, 16)
    spec = {"selector": _LABELS, "ports": [{"port": 9100}]}
    await plane.admin.raw("POST", f"{_CORE}/services", {"metadata": {"name": "all"}, "spec": spec})
    await until("the Service to list every pod", all_listed, 300)
    await plane.await_object(f"{_PATHS['endpoints']}/all")
    await asyncio.sleep(2)  # for the controllers' last batch


async def _depart(trial: Trial, plane: Plane, way: str, server: Machine, resource: str) -> float:
    """Gives all the bytes that the API server wrote meanwhile."""
    trial.say(f"one node leaves, and {trial.largest:,} watch through {way}")
    received, last = [0] * trial.largest, 0

    def count(number: int, data: bytes) -> None:
        received[number] += len(data)

    async def all_told() -> bool:
        nonlocal last
        last = sum(received)
        await asyncio.sleep(2)
        return all(received) and sum(received) == last

    # Endpoints hold at most 1,000 addresses, and say nothing of any other's leaving.
    listed = await plane.admin.call("GET", f"{_PATHS['endpoints']}/all")
    node = listed["subsets"][0]["addresses"][0]["nodeName"]
    version = (await plane.admin.call("GET", f"{_PATHS[resource]}?limit=1"))["metadata"]
    target = f"{_PATHS[resource]}?watch=1&resourceVersion={version['resourceVersion']}"
    watch = Watch(server, plane.tls(*ADMIN), [target], AS_CLIENT_GO)
    async with open_watches((watch, partial(count, each)) for each in range(trial.largest)):
        before = bytes_written(plane.api, "kube-apiserver")
        await plane.admin.raw("DELETE", f"{_CORE}/pods/{node}", {"gracePeriodSeconds": 0})
        await plane.admin.raw("DELETE", f"{NODES}/{node}")
        await until("every watcher to hear of it", all_told, 180)
        from_api = bytes_written(plane.api, "kube-apiserver") - before
    trial.rows.append(
        {
            "watching": way,
            "api_sent_mb": from_api / 10**6,
            "all_received_mb": sum(received) / 10**6,
            "each_received_kb": sum(received) / len(received) / 1000,
        }
    )
    return from_api
