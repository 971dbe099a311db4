"""Gangs of 500 on 500 simulated nodes, on a loopback control plane from our own specs."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.loadtest.account import loopback_account
from benchmarks.measuring import Figure
from infra.protocol.gangs import GANG_LABEL
from tests.component.gangs import gang_plane

SIZE = 500

_PODS = "/api/v1/namespaces/default/pods"


def gangs(scratch: Path) -> Iterator[Figure]:
    with loopback_account() as account, gang_plane(account, scratch, kubernetes="1.34.3") as plane:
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


def _create(plane: Any, gang: str) -> float:
    """Gives the time at which it began. The stock scheduler makes nothing of the gang's label."""
    started = time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: plane.pod(f"{gang}-{number}", gang), range(SIZE)))
    return started


def _seconds_to_bind(plane: Any, started: float) -> float:
    while plane.objects.call("GET", _PODS, fieldSelector="spec.nodeName=", limit="1")["items"]:
        if time.monotonic() > started + 300:
            raise SystemExit(f"after 300 s, only these pods are bound: {plane.bound()}")
        time.sleep(0.2)
    return time.monotonic() - started
