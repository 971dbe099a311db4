"""Who holds each node, in a ConfigMap that every group may read.

`job why` needs that of other teams' pods, which themselves show commands and variables.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Self

from infra.protocol.config_maps import Packed
from infra.protocol.gangs import GANG_LABEL, JOB_LABEL
from infra.protocol.jobs import owner_of
from infra.protocol.objects import Object, requests_of

OCCUPANCY = Packed("kubespoke-occupancy", "occupancy.json.gz")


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


def encode(placed: Iterable[tuple[str, Occupant]]) -> Object:
    """The ConfigMap."""
    nodes = defaultdict[Occupant, list[str]](list)
    for node, occupant in placed:
        nodes[occupant].append(node)
    listed = [asdict(each) | {"nodes": sorted(nodes[each])} for each in sorted(nodes)]
    return OCCUPANCY.holding({"occupants": listed})


def decode(config_map: Object) -> Iterator[tuple[str, Occupant]]:
    for each in OCCUPANCY.read(config_map)["occupants"]:
        nodes, requests = each.pop("nodes"), tuple(map(tuple, each.pop("requests")))
        occupant = Occupant(requests=requests, **each)
        yield from ((node, occupant) for node in nodes)
