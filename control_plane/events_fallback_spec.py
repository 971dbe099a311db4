"""API servers start through a wrapper, which lets them do without the events etcd."""

from dataclasses import replace

from infra.plan.spec import AGENT_DIRECTORY, HostSpec


def with_events_fallback(spec: HostSpec) -> HostSpec:
    unit = spec.units["kube-apiserver"]
    wrapped = replace(
        unit,
        command=["/usr/bin/python3", "-S", "-m", "agent.api.events_fallback", *unit.command],
        environment=unit.environment | {"PYTHONPATH": AGENT_DIRECTORY},
    )
    # The fallback endpoint shows it to the server, which trusts only etcd's CAs there.
    certificate = replace(spec.certificates["etcd-client"], server=True)
    return replace(
        spec,
        units=spec.units | {"kube-apiserver": wrapped},
        certificates=spec.certificates | {"etcd-client": certificate},
    )
