"""Who holds each node, in a ConfigMap that every group may read.

`job why` needs that of other teams' pods, which themselves show commands and variables.
"""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Self

from infra.plan.spec import read_versioned
from infra.protocol.gangs import GANG_LABEL, JOB_LABEL
from infra.protocol.jobs import owner_of
from infra.protocol.objects import Object

FORMAT = 1
NAMESPACE = "kube-system"
KEY = "occupancy.json.gz"

OCCUPANCY = "kubespoke-occupancy"
"""The ConfigMap that says who holds each node."""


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
    return {KEY: base64.b64encode(gzip.compress(content, 6, mtime=0)).decode()}


def decode(config_map: Object) -> Iterator[tuple[str, Occupant]]:
    content = gzip.decompress(base64.b64decode(config_map["binaryData"][KEY]))
    for each in read_versioned(content, FORMAT, f"the ConfigMap {OCCUPANCY}")["occupants"]:
        nodes, requests = each.pop("nodes"), tuple(map(tuple, each.pop("requests")))
        occupant = Occupant(requests=requests, **each)
        yield from ((node, occupant) for node in nodes)
