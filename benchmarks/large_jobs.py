"""From `job submit` until a large job runs, against as many plain pods, on simulated nodes."""

import gc
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.faulty_nodes import HEARTBEATS_A_SECOND
from benchmarks.gang_plane import GangPlane
from benchmarks.measuring import Figure, profile
from benchmarks.team_plane import await_start, submit_job, team_fleet, team_plane
from infra.protocol.objects import Object
from infra.protocol.topology import layer_label
from kubespoke.operations.clients.kubernetes import path
from sandbox.waiting import wait_for

SIZES = (1024, 4096)
UNDER_A_SWITCH = (512, 128, 16)
"""Nodes, by layer."""
SEED = 19


def large_jobs(scratch: Path, *, native: bool) -> Iterator[Figure]:
    """Through Kueue and Kubernetes' own gangs, or else through Coscheduling alone."""
    for size in SIZES:
        (directory := scratch / str(size)).mkdir()
        yield from _large_job(directory, size, native=native)


def _large_job(scratch: Path, size: int, *, native: bool) -> Iterator[Figure]:
    total = size + UNDER_A_SWITCH[0]
    fleet = team_fleet(total, {"vision": size if native else None})
    with team_plane(scratch, fleet, total / HEARTBEATS_A_SECOND) as (plane, hardware):
        shuffled = random.Random(SEED).sample(range(total), total)
        places = dict(zip(map(hardware.name_of, range(total)), shuffled, strict=True))
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda node: _place(plane, node, places[node]), places))
        with plane.scheduler():
            gc.freeze()
            time.sleep(10)
            plain, plain_cpu = _plain_pods(plane, size)
            time.sleep(15)
            with profile() as cpu:
                began = time.monotonic()
                submit_job(plane, "vision", "llm", size)
                members = await_start(hardware, size)
    seconds = max(each.started[1] for each in members) - began
    name = f"a job of {size} ({seconds:.1f} s) against plain pods ({plain:.1f} s)"
    yield Figure(name=name, value=seconds / plain, unit="times", target=1.5)
    for process, used in cpu.items():
        name = f"CPU of {process}, where the plain pods took {plain_cpu.get(process, 0):.1f} s"
        yield Figure(name=name, value=used, unit="s")
    spanned = zip(*(_switches(places[each.node]) for each in members), strict=True)
    for layer, (switches, nodes) in enumerate(zip(spanned, UNDER_A_SWITCH, strict=True), 1):
        name = f"it spans switches of layer {layer}"
        yield Figure(name=name, value=len(set(switches)), unit="", target=-(-size // nodes))


def _place(plane: GangPlane, node: str, place: int) -> None:
    """A tenth of the nodes under one top switch are away, so the others alone are best."""
    labels = {layer_label(layer): switch for layer, switch in enumerate(_switches(place), 1)}
    patch: Object = {"metadata": {"labels": labels}}
    patch["spec"] = {"unschedulable": place < UNDER_A_SWITCH[0] and place % 10 == 0}
    plane.objects.raw("PATCH", path("nodes", name=node), patch)


def _switches(place: int) -> list[str]:
    return [f"nn-{nodes}-{place // nodes}" for nodes in UNDER_A_SWITCH]


def _plain_pods(plane: GangPlane, size: int) -> tuple[float, dict[str, float]]:
    """The seconds until all run, and the CPU that it took. It leaves none."""

    def all_run() -> bool:
        pending = {"fieldSelector": "status.phase!=Running", "limit": "1"}
        return not plane.objects.call("GET", path("pods", "default"), None, **pending)["items"]

    def delete(name: str) -> None:
        plane.objects.raw("DELETE", path("pods", "default", name), {"gracePeriodSeconds": 0})

    names = [f"plain-{number}" for number in range(size)]
    with ThreadPoolExecutor(4) as threads:
        with profile() as cpu:
            began = time.monotonic()
            list(threads.map(lambda name: plane.pod(name, None), names))
            wait_for("the plain pods", all_run, 900, interval=0.5)
            seconds = time.monotonic() - began
        list(threads.map(delete, names))
    return seconds, cpu
