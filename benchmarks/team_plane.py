"""A loopback control plane with one pool of simulated nodes, the teams that share it, and their
jobs' controllers."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.built import KUBERNETES, from_built
from benchmarks.faulty_nodes import FaultyNodes, faulty_nodes
from benchmarks.gang_plane import GangPlane
from benchmarks.kueue import kueue
from benchmarks.loadtest.account import loopback_account
from benchmarks.loadtest.cluster import Cluster
from benchmarks.loadtest.plans import POOL, fleet_for
from benchmarks.loadtest.report import FULL_SIZE
from control_plane.daemons import Jobs, Queues
from infra.fleet import load_fleet
from infra.plan.cluster import plan_cluster
from kubespoke.operations.jobs.lifecycle import submit
from sandbox.nodes.members import SimulatedMember
from sandbox.waiting import wait_for
from spokes.jobs.plan import JobSpec, plan_job


def team_fleet(nodes: int, quotas: Mapping[str, int | None], **keys: object) -> dict[str, Any]:
    """With no quota, it is a cluster of the first release's kind: Coscheduling, and no Kueue."""
    pool = {"instance_type": "p5.48xlarge", "zone": "us-east-1a", "cidr": "10.68.0.0/14"}
    groups = {
        team: {"namespaces": [team], "quota": {POOL: quota} if quota else {}}
        for team, quota in quotas.items()
    }
    keys |= {"pools": {POOL: pool | {"min": nodes, "max": nodes}}, "groups": groups}
    newest = {"kubernetes": KUBERNETES, "binaries": "upstream"} if any(quotas.values()) else {}
    return fleet_for(FULL_SIZE, cidr="10.64.0.0/13", gang_scheduling=True, **keys, **newest)


@contextmanager
def team_plane(
    scratch: Path, fleet: dict[str, Any], renew_seconds: float
) -> Iterator[tuple[GangPlane, FaultyNodes]]:
    """No scheduler runs yet."""
    plan = plan_cluster(load_fleet(fleet), "alpha")
    plan = from_built(plan, KUBERNETES) if plan.has_queues else plan
    grace = f"--node-monitor-grace-period={5 * renew_seconds:.0f}s"
    with loopback_account() as account, ExitStack() as stack:
        cluster = stack.enter_context(closing(Cluster(account, scratch, plan)))
        plane = GangPlane(cluster, plan, stack, grace)
        plane.remove_addon_pods()
        plane.api.start(Jobs.name)
        nodes = faulty_nodes(plane, plan.pools[0].max, renew_seconds=renew_seconds)
        hardware = stack.enter_context(nodes)
        if plan.has_queues:
            plane.api.start_daemon(Queues.name)
            stack.enter_context(kueue(plane))
        yield plane, hardware


def submit_job(plane: GangPlane, team: str, name: str, nodes: int) -> None:
    spec = JobSpec(name=name, image="i", command=["train"], nodes=nodes, gpus=8, namespace=team)
    submit(plane.objects, plan_job(plane.plan.info, spec), "alpha")


def await_start(hardware: FaultyNodes, size: int) -> list[SimulatedMember]:
    """Of the only job."""

    def started() -> list[SimulatedMember]:
        members = list(hardware.members.values())
        return members if sum(1 in each.started for each in members) == size else []

    return wait_for("the job to start", started, 1800, interval=0.5)
