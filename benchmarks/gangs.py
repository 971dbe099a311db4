"""Gangs of 500 on 500 simulated nodes, on a loopback control plane from our own specs."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.gang_plane import GangPlane
from benchmarks.loadtest.account import loopback_account
from benchmarks.loadtest.cluster import Cluster
from benchmarks.loadtest.plans import plan_for
from benchmarks.measuring import Figure
from infra.errors import KubespokeError
from infra.protocol.gangs import GANG_LABEL
from sandbox.waiting import wait_for

SIZE = 500

_PODS = "/api/v1/namespaces/default/pods"


def gangs(scratch: Path) -> Iterator[Figure]:
    plan = plan_for(SIZE, gang_scheduling=True)
    with loopback_account() as account, ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(account, scratch, plan)))
        plane = GangPlane(cluster, plan, stack)
        plane.nodes(SIZE)
        with plane.stock_scheduler():
            stock = _seconds_to_bind(plane, _create(plane, "plain"))
        plane.clear()
        with plane.scheduler():
            plane.group("first", SIZE)
            ours = _seconds_to_bind(plane, _create(plane, "first"))
            name = f"a gang of {SIZE} ({ours:.1f} s) against stock's plain pods ({stock:.1f} s)"
            yield Figure(name=name, value=ours / stock, target=2, unit="times")

            plane.group("second", SIZE)
            _create(plane, "second")
            time.sleep(30)  # until it has been turned away, and has long been left asleep
            assert plane.bound() == {"first": SIZE}
            first = f"{GANG_LABEL}=first"
            plane.objects.raw("DELETE", _PODS, {"gracePeriodSeconds": 0}, labelSelector=first)
            waited = _seconds_to_bind(plane, time.monotonic())
            name = f"a waiting gang of {SIZE} is bound whole, after its last node came free"
            yield Figure(name=name, value=waited, target=15, unit="s")


def _create(plane: GangPlane, gang: str) -> float:
    """Gives the time at which it began. The stock scheduler makes nothing of the gang's label."""
    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: plane.pod(f"{gang}-{number}", gang), range(SIZE)))
    return started


def _seconds_to_bind(plane: GangPlane, started: float) -> float:
    def all_bound() -> bool:
        unbound = plane.objects.call("GET", _PODS, None, fieldSelector="spec.nodeName=", limit="1")
        return not unbound["items"]

    try:
        wait_for("every pod to be bound", all_bound, 300, interval=0.2)
    except KubespokeError as error:
        raise KubespokeError(f"{error}; only these are: {plane.bound()}") from None
    return time.monotonic() - started
