"""Becomes upstream's scheduler, once that can no longer split a gang written for Coscheduling.

An API server without native gangs admits such a gang's pods without the field that this scheduler
reads, and the field cannot be added later. So during an upgrade the old hosts' schedulers go on
leading. When none is left, the pods that they did not place are failed, and their owners make them
anew. A mark on the schedulers' lease then lets every later start through at once.
"""

import asyncio
import os
from argparse import Namespace
from time import monotonic

from agent.daemon import flags, record, run_daemon
from agent.kubernetes import CLIENT_FLAGS, ApiError, ClusterApi, connect, record_error, unless
from infra.protocol.gangs import GANG_LABEL
from infra.protocol.objects import Object

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
LEASE = "kube-scheduler"
MARK = "kubespoke.io/native-gangs"
POLL_SECONDS = 1

_WAITING = {"labelSelector": GANG_LABEL, "fieldSelector": "spec.nodeName=,status.phase=Pending"}
_REASON = "GangSchedulerChanged"
_MESSAGE = (
    "It was still waiting when Kubernetes' own gang scheduling took over from Coscheduling. "
    "Create it again as it is, unless a controller does that"
)


async def hand_over(api: ClusterApi, quiet_seconds: float) -> None:
    while True:
        try:
            lease = await _unled_or_marked(api, quiet_seconds)
            await _fail_ungrouped_pods(api)
            if lease is None:
                about = {"name": LEASE, "annotations": {MARK: "true"}}
                await api.raw("POST", LEASES, {"metadata": about})
            elif not _is_marked(lease):
                lease["metadata"].setdefault("annotations", {})[MARK] = "true"
                await api.raw("PUT", f"{LEASES}/{LEASE}", lease)
            return
        except ApiError as error:
            # The wait starts anew, since an outage of the API silences the old schedulers too.
            record_error(error)
            await asyncio.sleep(POLL_SECONDS)


async def _unled_or_marked(api: ClusterApi, quiet_seconds: float) -> Object | None:
    """The lease, or None in a cluster that has never had a scheduler."""
    version, since = None, monotonic()
    with unless(404):
        while not _is_marked(lease := await api.call("GET", f"{LEASES}/{LEASE}")):
            if version is None:
                record("waiting", why="a scheduler without native gangs may still lead")
            if version != lease["metadata"]["resourceVersion"]:
                version, since = lease["metadata"]["resourceVersion"], monotonic()
            elif monotonic() - since > quiet_seconds:
                break
            await asyncio.sleep(POLL_SECONDS)
        return lease
    return None


def _is_marked(lease: Object) -> bool:
    return MARK in lease["metadata"].get("annotations", {})


async def _fail_ungrouped_pods(api: ClusterApi) -> None:
    # With this condition, a Job's podFailurePolicy can tell that the pod is not to blame.
    condition = {"type": "DisruptionTarget", "status": "True", "reason": _REASON}
    status = {"phase": "Failed", "reason": _REASON, "message": _MESSAGE, "conditions": [condition]}
    for pod in (await api.read_all("/api/v1/pods", _WAITING))[0]:
        about = pod["metadata"]
        if about["labels"][GANG_LABEL] and "schedulingGroup" not in pod["spec"]:
            path = f"/api/v1/namespaces/{about['namespace']}/pods/{about['name']}/status"
            same = {"resourceVersion": about["resourceVersion"]}
            with unless(404):
                await api.raw("PATCH", path, {"metadata": same, "status": status})
            record("failed", pod=f"{about['namespace']}/{about['name']}", why=_REASON)


async def main(options: Namespace) -> None:
    async with connect(options, "kubespoke-handover") as api:
        await hand_over(api, options.quiet_seconds)
    os.execv(options.scheduler[0], options.scheduler)


if __name__ == "__main__":
    parser = flags(__doc__, **CLIENT_FLAGS, quiet_seconds=float)
    parser.add_argument("scheduler", nargs="+")
    run_daemon(main, parser)
