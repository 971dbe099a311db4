"""Tells a claim or a Service, in an Event, that it waits for an add-on that is turned off.

It needs no settings: while an add-on is on, the API gives each of them a class.
"""

from datetime import UTC, datetime

from agent.kubernetes import ClusterApi, unless
from infra.protocol.objects import Object

_FROM_MEMORY = {"resourceVersion": "0"}
_WAITED_SECONDS = 10
"""A controller of the user's own may yet take it."""


async def explain_waits(api: ClusterApi) -> None:
    claims = await api.get("/api/v1/persistentvolumeclaims", _FROM_MEMORY)
    for each in claims["items"]:
        if each["status"].get("phase") == "Pending" and "storageClassName" not in each["spec"]:
            await _tell(api, "PersistentVolumeClaim", each, "a volume", "ebs_csi")
    balanced = _FROM_MEMORY | {"fieldSelector": "spec.type=LoadBalancer"}
    for each in (await api.get("/api/v1/services", balanced))["items"]:
        if not each["status"].get("loadBalancer") and "loadBalancerClass" not in each["spec"]:
            await _tell(api, "Service", each, "a load balancer", "load_balancer_controller")


async def _tell(api: ClusterApi, kind: str, waiting: Object, what: str, addon: str) -> None:
    metadata, now = waiting["metadata"], datetime.now(UTC)
    if (
        now - datetime.fromisoformat(metadata["creationTimestamp"])
    ).total_seconds() < _WAITED_SECONDS:
        return
    about = {key: metadata[key] for key in ("name", "namespace", "uid")}
    event = {
        "metadata": {"name": f"{metadata['uid']}.addon-off"},
        "involvedObject": {"apiVersion": "v1", "kind": kind, **about},
        "type": "Warning",
        "reason": "AddonOff",
        "message": (
            f"Nothing will make {what} for this {kind}: addons.{addon} was off when it was made. "
            f"Have the operator turn that on in the fleet file, and then create the {kind} again"
        ),
        "source": {"component": "kubespoke"},
        **dict.fromkeys(("firstTimestamp", "lastTimestamp"), f"{now:%Y-%m-%dT%H:%M:%SZ}"),
    }
    # It is there until it expires, or its namespace is going.
    with unless(403, 404, 409):
        await api.raw("POST", f"/api/v1/namespaces/{metadata['namespace']}/events", event)
