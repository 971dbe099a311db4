"""Who holds each node, in a ConfigMap that every group may read.

`job why` needs that of other teams' pods, which themselves show commands and variables.
"""

import asyncio
import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Self

from agent.api.cluster_api import ApiError, ClusterApi, Object, record_error
from agent.api.jobs.status import OCCUPANCY
from agent.api.jobs.view import owner_of
from infra.plan.gangs import GANG_LABEL, JOB_LABEL
from infra.plan.spec import read_versioned

FORMAT = 1
NAMESPACE = "kube-system"
_KEY = "occupancy.json.gz"

OTHER_PODS = {
    # Not DaemonSets' pods, which have the second label and are most of a large cluster's.
    "labelSelector": f"!{JOB_LABEL},!pod-template-generation",
    "fieldSelector": "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
}
BYTES_A_SECOND = 10_000
"""What one API host may write, on average. The names of 7,500 nodes take about 100 kB."""
REFRESH_SECONDS = 60
"""Another host may have written what it saw earlier. A write that changes nothing spares etcd."""


@dataclass(frozen=True, order=True, kw_only=True)
class Occupant:
    """All that is published of a pod. Those of one gang are equal."""

    namespace: str
    gang: str
    stateful_set: str
    """Its uid."""
    whole_node: bool
    requests: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, pod: Object) -> Self:
        about = pod["metadata"]
        labels, owners = about.get("labels", {}), about.get("ownerReferences", ())
        in_a_set = any(each["kind"] == "StatefulSet" for each in owners)
        return cls(
            namespace=about["namespace"],
            gang=labels.get(GANG_LABEL, ""),
            stateful_set=(in_a_set and owner_of(pod)) or "",
            whole_node=JOB_LABEL in labels,
            requests=requests_of(pod["spec"]),
        )


def requests_of(pod_spec: Object) -> tuple[tuple[str, str], ...]:
    """Each resource and its amount, once for each container that asks for it."""
    asked = (container.get("resources", {}) for container in pod_spec["containers"])
    merged = (each.get("limits", {}) | each.get("requests", {}) for each in asked)
    return tuple(sorted(pair for each in merged for pair in each.items()))


def encode(placed: Iterable[tuple[str, Occupant]]) -> dict[str, str]:
    """A ConfigMap's `binaryData`. The same pods give the same bytes, on every host."""
    nodes = defaultdict[Occupant, list[str]](list)
    for node, occupant in placed:
        nodes[occupant].append(node)
    listed = [asdict(each) | {"nodes": sorted(nodes[each])} for each in sorted(nodes)]
    content = json.dumps({"format": FORMAT, "occupants": listed}).encode()
    return {_KEY: base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()}


def decode(config_map: Object) -> Iterator[tuple[str, Occupant]]:
    content = gzip.decompress(base64.b64decode(config_map["binaryData"][_KEY]))
    for each in read_versioned(content, FORMAT, f"the ConfigMap {OCCUPANCY}")["occupants"]:
        nodes, requests = each.pop("nodes"), tuple(map(tuple, each.pop("requests")))
        occupant = Occupant(requests=requests, **each)
        yield from ((node, occupant) for node in nodes)


class Occupants:
    """The pods of one watch that hold a node."""

    def __init__(self, changed: asyncio.Event) -> None:
        self.by_uid: dict[str, tuple[str, Occupant]] = {}
        self.listed = False
        self._changed = changed

    def reset(self, pods: list[Object]) -> None:
        self.by_uid.clear()
        for pod in pods:
            self.change(pod, gone=False)
        self.listed = True
        self._changed.set()

    def change(self, pod: Object, *, gone: bool) -> None:
        uid, node = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        before = self.by_uid.pop(uid, None)
        if node and not gone and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            self.by_uid[uid] = node, Occupant.of(pod)
        if self.by_uid.get(uid) != before:
            self._changed.set()


async def publish(api: ClusterApi, changed: asyncio.Event, *watches: Occupants) -> None:
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), REFRESH_SECONDS)
        changed.clear()
        if all(watch.listed for watch in watches):
            data = encode(each for watch in watches for each in watch.by_uid.values())
            try:
                await _write(api, data)
            except ApiError as error:
                record_error(error)
                changed.set()
            await asyncio.sleep(1 + len(data[_KEY]) / BYTES_A_SECOND)


async def _write(api: ClusterApi, data: dict[str, str]) -> None:
    where = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
    try:
        await api.raw("PATCH", f"{where}/{OCCUPANCY}", {"binaryData": data})
    except ApiError as error:
        if error.status != 404:
            raise
        await api.raw("POST", where, {"metadata": {"name": OCCUPANCY}, "binaryData": data})
