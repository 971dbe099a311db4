"""Our control plane at each size, and beside one with kubeadm's settings."""

from benchmarks.loadtest.growth import SHORT_HOLD_SECONDS, grow
from benchmarks.loadtest.plane import control_plane
from benchmarks.loadtest.plans import as_kubeadm, plan_for
from benchmarks.loadtest.report import Trial

BASELINE_NODES = 2500


async def scale(trial: Trial) -> None:
    plan = plan_for(trial.largest, trial.scratch, gang_scheduling=True)
    async with control_plane(plan, trial.scratch) as plane:
        await grow(trial, plane, trial.sizes, trial.hold_seconds)
    last, nodes = trial.rows[-1], f"{trial.largest:,} nodes"
    name = f"of {nodes}, held for {trial.hold_seconds} s, were ever not Ready"
    trial.find(name, float(last["nodes_lost"]), "nodes", 0)
    trial.find("5xx answers from the first node on", float(last["5xx"]), "answers", 0)
    # Kubernetes' own objectives.
    trial.find(f"p99 for one object at {nodes}", float(last["p99_ms"]), "ms", 1000)
    trial.find(f"a list of {nodes}", float(last["list_s"]), "s", 30)


async def baseline(trial: Trial) -> None:
    size, hold = min(trial.largest, BASELINE_NODES), min(trial.hold_seconds, SHORT_HOLD_SECONDS)
    plan = plan_for(size, trial.scratch, gang_scheduling=True)
    async with control_plane(plan, trial.scratch) as plane:
        await grow(trial, plane, [size], hold, settings="kubespoke")
    plan = plan_for(size, trial.scratch)
    async with control_plane(plan, trial.scratch, change=as_kubeadm, addons=False) as plane:
        await grow(trial, plane, [size], hold, settings="kubeadm")
    ours, theirs = (float(row["join_s"]) for row in trial.rows)
    name = f"{size:,} nodes are schedulable ({ours:.0f} s), against kubeadm's ({theirs:.0f} s)"
    trial.find(name, ours / theirs, "times", 1 / 3 if size == BASELINE_NODES else None)
