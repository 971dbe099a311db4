"""What becomes of a cluster's nodes."""

from collections.abc import Iterator, Mapping, Sequence

from kubespoke.operations.changes.causes import Specs, host_causes
from kubespoke.operations.changes.effect import Effect, because, moved
from kubespoke.operations.changes.steps import Step
from kubespoke.operations.phrases import counted


def tells_of(step: Step) -> bool:
    return step.owner == "Pool" and step.kind in ("Group", "LaunchTemplate")


def touched(cluster: str, steps: Sequence[Step]) -> dict[str, Step]:
    """The step of each pool's group that has one."""
    groups = (step for step in steps if (step.owner, step.kind) == ("Pool", "Group"))
    return {step.name.removeprefix(f"{cluster}-"): step for step in groups}


def effects(
    cluster: str, steps: Sequence[Step], specs: Specs, sizes: Mapping[str, int]
) -> Iterator[Effect]:
    """`sizes` are those of the live groups, which the state does not follow."""
    templates = {s.name: s for s in steps if (s.owner, s.kind) == ("Pool", "LaunchTemplate")}
    for pool, group in touched(cluster, steps).items():
        size = sizes.get(pool, 0)
        if group.op == "create":
            least = int(group.new["minSize"])
            yield Effect("pool-added", f"pool {pool} starts with {counted(least, 'node')}")
        elif group.removes:
            fate = "removed" if group.op == "delete" else "made anew"
            message = f"pool {pool} is {fate}, which ends {counted(size, 'node')}"
            yield Effect("pool-removed", message, "ends pods" if size else None)
        else:
            said = list(_resized(pool, group, size))
            if group.changes("launchTemplate"):
                why = because(host_causes(templates.get(group.name), specs, f"pool-{pool}"))
                message = f"pool {pool} changes for later nodes{why}"
                said.append(
                    Effect("pool-template", f"{message}, leaving {counted(size, 'node')} outdated")
                )
            other = Effect("pool-updated", f"pool {pool} is updated{because(group.keys)}")
            yield from said or [other]


def _resized(pool: str, group: Step, size: int) -> Iterator[Effect]:
    least, most = int(group.new["minSize"]), int(group.new["maxSize"])
    why = because(
        cause
        for bound in ("min", "max")
        for cause in moved(bound, group.old.get(f"{bound}Size"), group.new[f"{bound}Size"])
    )
    if size > most:
        message = f"pool {pool} shrinks from {size} to {counted(most, 'node')}{why}"
        yield Effect("pool-shrunk", f"{message}, and AWS picks which end", "ends pods")
    elif size < least:
        yield Effect(
            "pool-grown", f"pool {pool} grows from {size} to {counted(least, 'node')}{why}"
        )
    elif why:
        yield Effect("pool-bounds", f"pool {pool} stays at {counted(size, 'node')}{why}")
