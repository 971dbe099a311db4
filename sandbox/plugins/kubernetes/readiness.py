"""When a step is done with an object."""

import re
from functools import reduce

from infra.errors import KubespokeError
from infra.waiting import poll
from sandbox.plugins.kubernetes.cluster import Cluster, describe
from sandbox.plugins.properties import Properties

_SECONDS, _INTERVAL = 600, 0.25


def annotation(wanted: Properties, name: str) -> str | None:
    found: str | None = wanted["metadata"].get("annotations", {}).get(f"pulumi.com/{name}")
    return found


def wait_until_ready(cluster: Cluster, live: Properties) -> Properties:
    if annotation(live, "skipAwait") == "true" or _satisfied(live):
        return live
    for _ in poll(int(annotation(live, "timeoutSeconds") or _SECONDS), _INTERVAL):
        if _satisfied(live := cluster.get(live) or live):
            return live
    raise KubespokeError(f"{describe(live)} did not become ready: {live.get('status')}")


def wait_until_gone(cluster: Cluster, wanted: Properties) -> None:
    if all(cluster.get(wanted) for _ in poll(_SECONDS, _INTERVAL)):
        raise KubespokeError(f"{describe(wanted)} is still there; check its finalizers")


def _satisfied(live: Properties) -> bool:
    if (condition := annotation(live, "waitFor")) is None:
        return is_ready(live)
    if not (path := re.fullmatch(r"jsonpath=\{\.([\w.]+)\}", condition)):
        raise KubespokeError(f"the sandbox's kubernetes plugin cannot wait for {condition}")
    return bool(reduce(lambda found, key: found.get(key, {}), path[1].split("."), live))


def is_ready(live: Properties) -> bool:
    status = live.get("status", {})
    true = {each["type"] for each in status.get("conditions") or () if each["status"] == "True"}
    match live["kind"]:
        case "CustomResourceDefinition":
            return "Established" in true
        case "Job":
            return "Complete" in true
        case "Pod":
            return "Ready" in true or status.get("phase") == "Succeeded"
        case "Deployment" | "StatefulSet":
            wanted, counts = live["spec"]["replicas"], ("updatedReplicas", "readyReplicas")
        case "DaemonSet":
            wanted = status.get("desiredNumberScheduled")
            counts = ("updatedNumberScheduled", "numberReady")
        case _:
            return True
    seen = status.get("observedGeneration") == live["metadata"]["generation"]
    return seen and all(status.get(count, 0) == wanted for count in counts)
