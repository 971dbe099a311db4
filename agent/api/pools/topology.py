"""Labels nodes with their zone's id, and those with EFA with their place in EC2's network.

Nodes that have their labels are not even listed, so a cluster at rest costs no call to EC2.
"""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from agent.kubernetes import METADATA, NODES, ClusterApi
from infra.protocol.objects import Object
from infra.protocol.topology import EFA_LABEL, ZONE_ID_LABEL, layer_label

IDS_PER_CALL = 100
LAG_SECONDS = 900
"""EC2 is late to know a new instance's place, and for some types it never does."""

_ZONE_LABEL = "topology.kubernetes.io/zone"
_UNLABELLED = {"labelSelector": f"{_ZONE_LABEL},!{ZONE_ID_LABEL}", "resourceVersion": "0"}


@dataclass(kw_only=True)
class Topology:
    api: ClusterApi
    ec2: Any

    async def step(self) -> None:
        listed = await self.api.get(NODES, _UNLABELLED, accept=METADATA)
        if nodes := [node["metadata"] for node in listed["items"] or ()]:
            labels = await asyncio.to_thread(self.labels, nodes, time.time())
            patches = {name: {"metadata": {"labels": own}} for name, own in labels.items()}
            await self.api.patch_nodes(patches)

    def labels(self, nodes: Sequence[Object], now: float) -> dict[str, dict[str, str]]:
        """By name, from the Nodes' metadata. One whose place may yet come is left out."""
        places = self._places([node["name"] for node in nodes if EFA_LABEL in node["labels"]])
        labels = {}
        for node in nodes:
            age = now - datetime.fromisoformat(node["creationTimestamp"]).timestamp()
            layers = places.get(node["name"], ())
            zone_id = self._zone_ids.get(node["labels"][_ZONE_LABEL])
            if zone_id and (layers or EFA_LABEL not in node["labels"] or age > LAG_SECONDS):
                own = {layer_label(layer): name for layer, name in enumerate(layers, 1)}
                labels[node["name"]] = own | {ZONE_ID_LABEL: zone_id}
        return labels

    def _places(self, ids: Sequence[str]) -> dict[str, list[str]]:
        places: dict[str, list[str]] = {}
        for start in range(0, len(ids), IDS_PER_CALL):
            pages = self.ec2.get_paginator("describe_instance_topology").paginate(
                InstanceIds=ids[start : start + IDS_PER_CALL]
            )
            found = filter(None, pages.search("Instances[]"))
            places |= {each["InstanceId"]: each["NetworkNodes"] for each in found}
        return places

    @cached_property
    def _zone_ids(self) -> dict[str, str]:
        zones = self.ec2.describe_availability_zones()["AvailabilityZones"]
        return {zone["ZoneName"]: zone["ZoneId"] for zone in zones}
