"""Which pods a NetworkPolicy can be about, and what of them it can look at."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from agent.watch_cache.objects import Item
from agent.watch_cache.resource import Resource
from infra.protocol.objects import Object

WITH_AN_ADDRESS = {
    "fieldSelector": (
        "spec.hostNetwork=false,status.podIP!=,status.phase!=Succeeded,status.phase!=Failed"
    )
}
_EMPTY = "kube-node-lease"  # a watch takes one namespace or all, and this one has no pods


@dataclass(eq=False, kw_only=True)
class Pods(Resource):
    """A watcher hears of a pod twice in its life, and once more for each change of its labels."""

    wanted: list[str] = field(default_factory=list)

    @property
    def followed(self) -> list[str]:
        return self.wanted or [_EMPTY]

    def item(self, document: Object) -> Item:
        metadata, spec = document["metadata"], document["spec"]
        kept = ("name", "namespace", "uid", "labels", "resourceVersion")
        ports = [port for each in spec["containers"] for port in each.get("ports", ())]
        return super().item(
            {
                "metadata": {key: metadata[key] for key in kept if key in metadata},
                "spec": {"nodeName": spec.get("nodeName", ""), "containers": [{"ports": ports}]},
                "status": {"podIPs": document["status"].get("podIPs", [])},
            }
        )

    def is_news(self, item: Item) -> bool:
        old = self.store.items.get(item.key)
        return not old or _without_version(old) != _without_version(item)


def _without_version(item: Item) -> object:
    document = json.loads(item.encoded)
    del document["metadata"]["resourceVersion"]
    return document


def namespaces_concerned(policies: Collection[Object], namespaces: Iterable[Object]) -> list[str]:
    """Those that have a policy, and those whose pods one may name as peers."""
    selectors = [
        peer["namespaceSelector"]
        for policy in policies
        for direction, side in (("ingress", "from"), ("egress", "to"))
        for rule in policy["spec"].get(direction, ())
        for peer in rule.get(side, ())
        if "namespaceSelector" in peer
    ]
    peers = (
        each["metadata"]["name"]
        for each in namespaces
        if any(_selects(selector, each["metadata"]["labels"]) for selector in selectors)
    )
    return sorted({*peers, *(policy["metadata"]["namespace"] for policy in policies)})


def _selects(selector: Object, labels: Mapping[str, str]) -> bool:
    def holds(term: Object) -> bool:
        key, operator = term["key"], term["operator"]
        found = labels.get(key) in term["values"] if operator.endswith("In") else key in labels
        return found == (operator in ("In", "Exists"))

    exact = selector.get("matchLabels", {}).items() <= labels.items()
    return exact and all(map(holds, selector.get("matchExpressions", ())))
