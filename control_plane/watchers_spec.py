"""The count of who watches Endpoints, which every API host's spec has."""

from dataclasses import replace

from infra.plan import ports
from infra.plan.spec import AGENT_DIRECTORY, HostSpec, Unit

WATCHERS = "kubespoke-watchers"


def with_watchers(spec: HostSpec) -> HostSpec:
    unit = Unit(
        description="Tells the monitor who watches Endpoints",
        command=["/usr/bin/python3", "-S", "-m", "agent.api.watchers"],
        flags={
            "port": str(ports.AGENT_METRICS),
            "log": spec.units["kube-apiserver"].flags["audit-log-path"],
        },
        address_flags=["address"],
        environment={"PYTHONPATH": AGENT_DIRECTORY},
    )
    return replace(spec, units=spec.units | {WATCHERS: unit})
