"""What becomes of a control plane's hosts."""

from collections.abc import Iterator, Mapping, Sequence

from infra.plan.cluster import ClusterPlan
from infra.plan.roles import CONTROL_PLANE, ETCD, MONITOR
from kubespoke.operations.changes.causes import Specs, host_causes
from kubespoke.operations.changes.effect import Effect, because, moved
from kubespoke.operations.changes.steps import Step, Values
from kubespoke.operations.phrases import counted, some

_GROUPS = {role.component: role for role in CONTROL_PLANE if role.nlb}
_MEMBER = f"$kubespoke:index:{ETCD.component}$aws:ec2/instance:Instance::"


def tells_of(step: Step) -> bool:
    """That these effects say all there is to say of a step."""
    if step.owner in _GROUPS:
        return step.kind == "LaunchTemplate" or (step.kind == "Group" and _is_felt(step))
    return step.kind == "Instance" and (step.owner, step.op) in (
        (MONITOR.component, "replace"),
        (ETCD.component, "create"),
    )


def effects(steps: Sequence[Step], specs: Specs) -> Iterator[Effect]:
    by_place = {(step.owner, step.kind): step for step in steps}
    for owner, role in _GROUPS.items():
        if group := by_place.get((owner, "Group")):
            causes = host_causes(by_place.get((owner, "LaunchTemplate")), specs, role.name)
            yield from _group(group, role.name, role.noun, because(causes))
    monitor = by_place.get((MONITOR.component, "Instance"))
    if monitor and (monitor.op == "replace" or monitor.changes("instanceType")):
        why = because(host_causes(monitor, specs, "monitor"))
        yield Effect("monitor-restarted", f"the monitor is down while its host is renewed{why}")
    members = (
        s for s in steps if (s.owner, s.kind, s.op) == (ETCD.component, "Instance", "create")
    )
    if names := [step.name for step in members]:
        yield Effect("etcd-launched", f"etcd hosts are launched: {some(names)}")


def behind(
    plan: ClusterPlan, steps: Sequence[Step], specs: Specs, saved: Mapping[str, Values]
) -> dict[str, list[str]]:
    """Each etcd member's causes. Pulumi ignores their image and type, so no step shows those."""
    hosts = {urn.partition(_MEMBER)[2]: inputs for urn, inputs in saved.items() if _MEMBER in urn}
    disks = {step.name: step for step in steps if (step.kind, step.op) == ("Volume", "update")}
    found = {}
    for etcd in (plan.etcd, plan.events_etcd):
        for member in etcd.members:
            if (host := hosts.get(name := f"{plan.name}-{member.name}")) is None:
                continue
            causes = [
                *moved("image", host["ami"], plan.image),
                *moved("instance type", host["instanceType"], etcd.instance_type),
                *specs.causes(member.name),
            ]
            if disk := disks.get(name):
                causes += moved("disk GiB", disk.old.get("size"), disk.new.get("size"))
            if causes:
                found[member.name] = causes
    return found


def falling_behind(cluster: str, members: Mapping[str, Sequence[str]]) -> Iterator[Effect]:
    if members:
        why = because(cause for causes in members.values() for cause in causes)
        verb = "falls behind its" if len(members) == 1 else "fall behind their"
        yield Effect(
            "etcd-behind",
            f"{counted(len(members), 'etcd member')} {verb} spec{why}, and none restarts until "
            f"`kubespoke etcd roll {cluster}` or a rollout",
        )


def _is_felt(group: Step) -> bool:
    return group.op != "update" or group.changes("launchTemplate") or group.changes("maxSize")


def _group(group: Step, role: str, noun: str, why: str) -> Iterator[Effect]:
    before, after = (int(side.get("maxSize", 0)) for side in (group.old, group.new))

    def are(count: int) -> str:
        return f"{counted(count, noun)} {'is' if count == 1 else 'are'}"

    if group.op == "create":
        yield Effect(f"{role}-launched", f"{are(after)} launched")
    elif group.removes:
        yield Effect(f"{role}-stopped", f"{are(before)} stopped, all at once", "cuts access")
    else:
        if before != after:
            yield Effect(f"{role}-resized", f"the {noun}s go from {before} to {after}")
        if group.changes("launchTemplate"):
            message = f"{are(min(before, after))} replaced one at a time{why}"
            yield Effect(f"{role}-replaced", message)
