"""What a stage of a rotation will do, in words, and which hosts it concerns."""

from infra.keys import names as keys
from infra.keys.ring import Ring, Stage
from infra.plan.cluster import ClusterPlan
from infra.plan.roles import control_plane, holders_of

_STAGES = {
    Stage.TRUST: "Hosts accept both {old} and {new}, and use {old}.",
    Stage.USE: "Hosts accept both {old} and {new}, and use {new}.",
    Stage.DROP: "Hosts use {new}, and no longer accept {old}.",
    Stage.CANCEL: "Hosts use {old}, and no longer accept {new}.",
}
_LEAVING = {
    keys.KUBERNETES_CA: "People's certificates from the other key stop working. They last an hour, "
    "and those of `kubeconfig --break-glass` twelve.",
    keys.SERVICE_ACCOUNT_KEY: "First, the kubelet restarts on each node whose pods still hold "
    "tokens from the other key. An hour after the last stage, none does.",
    keys.ENCRYPTION_KEY: "First, every Secret is stored anew. A key that a retained backup needs "
    "stays, for reading only.",
}
_WAY_BACK = {Stage.TRUST: Stage.CANCEL, Stage.USE: Stage.TRUST, Stage.DROP: Stage.USE}
_ONWARD = {Stage.TRUST: Stage.USE, Stage.USE: Stage.DROP}


def explain(plan: ClusterPlan, name: str, ring: Ring, stage: Stage) -> list[str]:
    if ring.begins(stage) or ring.rotation is None:
        old, new = f"the key {ring.ids[0]}", "a new one"
    else:
        old, new = f"the old key {ring.rotation.old}", f"the new key {ring.rotation.new}"
    lines = [_STAGES[stage].format(old=old, new=new)]
    if stage.is_final and name in _LEAVING:
        lines.append(_LEAVING[name])
    if name != keys.OPERATOR_CA:
        roles = holders_of(name, plan)
        lines.append(
            f"The units that read it restart, on {', '.join(role.name for role in roles)} hosts: "
            "those of the control plane one at a time. No pod restarts."
        )
        lines += [
            f"There is only one {role.noun}, so it is down for about a minute."
            for role, instances in control_plane(plan).items()
            if role in roles and instances.count == 1
        ]
    if stage in _WAY_BACK:
        lines.append(f"The way back: {_command(plan, name, _WAY_BACK[stage])}")
    return lines


def afterwards(plan: ClusterPlan, name: str, ring: Ring, stage: Stage) -> list[str]:
    lines = []
    if name == keys.KUBERNETES_CA and stage is Stage.TRUST and ring.rotation:
        if not ring.bridges.get(ring.rotation.new):
            lines.append(
                "The old CA cannot vouch for the new one. Before the next stage, restart "
                "each pod that uses the API, and have people run `kubespoke kubeconfig` again."
            )
    elif name == keys.KUBERNETES_CA and stage.is_final:
        lines.append(
            f"Kubeconfigs hold the CA: run `pulumi up -s {plan.name}.addons`, and have "
            "people run `kubespoke kubeconfig`, before the next rotation."
        )
    if stage.is_final and ring.ids[1:]:
        lines.append(
            f"Backups still need {', '.join(ring.ids[1:])}. When they have expired, this "
            "command drops that too."
        )
    if stage in _ONWARD:
        lines.append(f"Next: {_command(plan, name, _ONWARD[stage])}")
    return lines


def _command(plan: ClusterPlan, name: str, stage: Stage) -> str:
    return f"kubespoke certs rotate {plan.name} {name} {stage}"
