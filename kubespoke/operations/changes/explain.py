"""From steps to effects. Every step on a real resource shows in one, so nothing is left unsaid."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from infra.plan.cluster import ClusterPlan
from kubespoke.operations.changes import hosts, pools
from kubespoke.operations.changes.causes import Specs
from kubespoke.operations.changes.effect import DONE, Changes, Danger, Effect, because
from kubespoke.operations.changes.steps import Step, Values
from kubespoke.operations.phrases import some

_HOLD_DATA = ("Volume", "LogGroup")
_RULES = ("SecurityGroupIngressRule", "SecurityGroupEgressRule")
_GIVE_ACCESS = (
    *_RULES,
    *("Route", "VpcAttachment", "TransitGateway", "NatGateway", "LoadBalancer", "Listener"),
    *("MountTarget", "OpenIdConnectProvider", "RoleBinding", "ClusterRoleBinding"),
    "ServiceAccount",
)


def explain(stack: str, steps: Sequence[Step]) -> Changes:
    """For the hub and for add-ons, which have no hosts."""
    effects = [*_drift(steps), *_rest(steps)]
    return Changes(stack=stack, steps=tuple(steps), effects=_ordered(effects, steps))


def explain_cluster(
    plan: ClusterPlan,
    steps: Sequence[Step],
    saved: Mapping[str, Values],
    sizes: Mapping[str, int],
    losses: Sequence[Effect],
) -> Changes:
    specs = Specs.among(steps)
    behind = hosts.behind(plan, steps, specs, saved)
    effects = [
        *_drift(steps),
        *losses,
        *hosts.effects(steps, specs),
        *hosts.falling_behind(plan.name, behind),
        *pools.effects(plan.name, steps, specs, sizes),
        *_rest([step for step in steps if not (hosts.tells_of(step) or pools.tells_of(step))]),
    ]
    if effects and saved and not any(effect.danger == "ends pods" for effect in effects):
        effects.append(Effect("nodes-kept", "no node restarts"))
    return Changes(
        stack=plan.name,
        steps=tuple(steps),
        effects=_ordered(effects, steps),
        etcd_behind=frozenset(behind),
    )


def _ordered(effects: list[Effect], steps: Sequence[Step]) -> tuple[Effect, ...]:
    if steps and not effects:
        return (Effect("state", "only Pulumi's own records change"),)
    return tuple(sorted(effects, key=lambda effect: effect.danger is None))


def _drift(steps: Sequence[Step]) -> Iterator[Effect]:
    for step in steps:
        if step.drifted and step.real:
            fate = "deleted" if step.op == "create" else f"changed{because(step.keys)}"
            purpose = f', "{step.new["description"]}",' if step.new.get("description") else ""
            message = f"{step.kind} {step.name}{purpose} was {fate} outside Pulumi"
            remedy = "an update with --refresh puts it back, and one without leaves it"
            yield Effect("drift", f"{message}; {remedy}", _danger(step) if step.removes else None)


def _rest(steps: Sequence[Step]) -> Iterator[Effect]:
    alike = defaultdict[tuple[str, str, Danger | None], list[Step]](list)
    for step in steps:
        if step.real and not step.drifted:
            fate = "kept" if step.retained else DONE[step.op]
            alike[fate, step.kind, _danger(step)].append(step)
    for (fate, kind, danger), group in alike.items():
        why = because(key for step in group for key in step.keys)
        names = some([step.name for step in group])
        said = "kept, but no longer managed" if fate == "kept" else fate
        yield Effect(fate, f"{kind} {said}: {names}{why}", danger)


def _danger(step: Step) -> Danger | None:
    if step.removes and (
        step.kind in _HOLD_DATA or (step.owner, step.kind) == ("Release", "Bucket")
    ):
        return "loses data"
    if step.removes and (step.kind in _GIVE_ACCESS or step.package == "aws:ec2clientvpn"):
        return "cuts access"
    if step.removes and step.kind == "Role" and step.owner != "HostRole":
        return "cuts access"
    # Open connections end, and new ones come from an address that an allow-list may not know.
    if step.kind == "Route" and step.changes("natGatewayId"):
        return "cuts access"
    if step.kind in _RULES and step.changes("cidrIpv4"):
        return "cuts access"
    before, after = step.old.get("subjects", ()), step.new.get("subjects", ())
    return "cuts access" if any(each not in after for each in before) else None
