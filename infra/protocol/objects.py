"""Kubernetes objects, as the plain JSON that the API sends."""

import re
from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

Object = dict[str, Any]

GPU = "nvidia.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ADDON_NAMESPACES = ("kube-system", "kueue-system")
"""Their replicas can start again on another node, so they are nobody's work."""

_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate("num kMGTPE", -3)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}


def quantity(amount: str | int) -> Decimal:
    """Of a resource, such as 500m or 2Gi."""
    number, suffix = re.findall("(.*?)([A-Za-z]*)$", str(amount))[0]
    return Decimal(number) * _SUFFIXES[suffix or " "]


def requests_of(pod_spec: Object) -> tuple[tuple[str, str], ...]:
    """Each resource and its amount, once for each container that asks for it."""
    asked = (container.get("resources", {}) for container in pod_spec["containers"])
    merged = (each.get("limits", {}) | each.get("requests", {}) for each in asked)
    return tuple(sorted(pair for each in merged for pair in each.items()))


def total_of(requests: Iterable[tuple[str, str]]) -> dict[str, Decimal]:
    """What one pod takes of a node, with its own place among `pods`."""
    total = defaultdict(Decimal, pods=Decimal(1))
    for name, amount in requests:
        total[name] += quantity(amount)
    return dict(total)


def is_tolerated(taint: Object, tolerations: Iterable[Object]) -> bool:
    return taint["effect"] == "PreferNoSchedule" or any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in tolerations
    )


def true_conditions(found: Object) -> dict[str, Object]:
    """By type."""
    conditions = found.get("status", {}).get("conditions") or ()
    return {each["type"]: each for each in conditions if each["status"] == "True"}


def controller_of(found: Object) -> Object | None:
    """Its reference to the owner that makes it, such as a pod's StatefulSet."""
    owners = found["metadata"].get("ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), None)
