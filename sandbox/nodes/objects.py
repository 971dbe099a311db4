"""What a simulated node tells the API."""

import time
from datetime import UTC, datetime

from infra.plan.names import POOL_LABEL
from infra.protocol.health import Report
from infra.protocol.members import IN_PLACE_LABEL
from infra.protocol.objects import Object

PREFIX = "simulated-"
LABEL = "kubespoke.io/simulated"

# A p5.48xlarge with one address prefix.
_CAPACITY = {
    "cpu": "192",
    "memory": "2Ti",
    "hugepages-2Mi": "10256Mi",
    "nvidia.com/gpu": "8",
    "vpc.amazonaws.com/efa": "32",
    "pods": "13",
}
_CONDITIONS = {
    "MemoryPressure": "False",
    "DiskPressure": "False",
    "PIDPressure": "False",
    "Ready": "True",
}
_POD_CONDITIONS = ("PodScheduled", "Initialized", "ContainersReady", "Ready")


def node_name(number: int) -> str:
    return f"{PREFIX}{number:05}"


def node(name: str, pool: str | None, boot: str = "first") -> Object:
    """With no address, nothing calls it. With no kubernetes.io/os, the add-ons keep off it."""
    labels = {LABEL: "true", IN_PLACE_LABEL: "true", "kubernetes.io/hostname": name}
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), _now())
    conditions = [{"type": kind, "status": status, **times} for kind, status in _CONDITIONS.items()]
    health = Report(boot=boot, tested=boot, tested_at=time.time()).as_status()
    labels |= {POOL_LABEL: pool} if pool else {}
    return {
        "metadata": {"name": name, "labels": labels, **health["metadata"]},
        "status": {
            "capacity": _CAPACITY,
            "allocatable": _CAPACITY,
            "conditions": conditions + health["status"]["conditions"],
            "nodeInfo": {"bootID": boot},
        },
    }


def lease(name: str, uid: str, version: str | None, renew_seconds: float) -> Object:
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}
    return {
        "metadata": {"name": name, "resourceVersion": version, "ownerReferences": [owner]},
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": max(1, round(4 * renew_seconds)),
            "renewTime": _now(),
        },
    }


def running(pod: Object, address: str) -> Object:
    """A patch of the pod's status. Its uid keeps it from reaching a successor of the same name."""
    now = _now()
    containers = [
        {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": now}},
        }
        for container in pod["spec"]["containers"]
    ]
    return {
        "metadata": {"uid": pod["metadata"]["uid"]},
        "status": {
            "phase": "Running",
            "podIP": address,
            "podIPs": [{"ip": address}],
            "startTime": now,
            "containerStatuses": containers,
            "conditions": [
                {"type": kind, "status": "True", "lastTransitionTime": now}
                for kind in _POD_CONDITIONS
            ],
        },
    }


def is_ready(node_or_pod: Object) -> bool:
    conditions = node_or_pod["status"].get("conditions", ())
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
