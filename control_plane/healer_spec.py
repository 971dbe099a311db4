"""The healer, which every API host's spec has."""

from dataclasses import replace

from control_plane.etcd.spec import client_url
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.names import LAUNCH_HOOK
from infra.plan.spec import AGENT_DIRECTORY, HostSpec, Unit
from infra.plan.timers import TIMERS

HEALER = "kubespoke-healer"


def with_healer(spec: HostSpec, plan: ClusterPlan) -> HostSpec:
    timers = TIMERS[plan.timers]
    unit = Unit(
        description="Admits this host to its group, and has broken API hosts replaced",
        command=["/usr/bin/python3", "-S", "-m", "agent.api.healer"],
        flags={
            "region": plan.region,
            "group": plan.names.group("api"),
            "hook": LAUNCH_HOOK,
            "target-group": plan.names.target_group,
            "etcd": ",".join(map(client_url, plan.etcd.members)),
            "probe-port": str(ports.API_PROBE),
            "issuer-port": str(ports.ISSUER),
            "timeout": str(timers.probe_timeout),
            "interval": str(timers.heal_interval),
            "threshold": str(timers.heal_threshold),
        },
        address_flags=["address"],
        environment={"PYTHONPATH": AGENT_DIRECTORY},
        # Units stop in reverse order, so it never takes its own host's reboot for a fault.
        after=["kube-apiserver"],
        as_root=True,  # to read in the journal why the server does not start
    )
    return replace(spec, units=spec.units | {HEALER: unit})
