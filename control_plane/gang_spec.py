"""What `gang_scheduling` changes on an API host: its scheduler, and a controller for jobs."""

from dataclasses import replace

from control_plane.api_configs import LOCAL_API
from infra.keys.names import KUBERNETES_CA
from infra.plan.cluster import ClusterPlan
from infra.plan.gangs import CONTROLLER_USER
from infra.plan.spec import (
    AGENT_DIRECTORY,
    Certificate,
    HostSpec,
    Unit,
    certificate_file,
    key_file,
    trust_file,
)
from infra.release.contents import RoleRelease
from infra.release.scheduler import scheduler_for

SCHEDULER = "kube-scheduler"
JOBS = "kubespoke-jobs"


def with_gang_scheduler(release: RoleRelease, plan: ClusterPlan) -> RoleRelease:
    """Ours takes the place of the stock program, so a host cannot run both."""
    if not (scheduler := plan.gang_scheduling and scheduler_for(plan.kubernetes)):
        return release
    stock = release.programs[SCHEDULER]
    return replace(
        release,
        programs=release.programs | {SCHEDULER: scheduler.key},
        objects={key: content for key, content in release.objects.items() if key != stock}
        | {scheduler.key: lambda: scheduler.build().read_bytes()},
    )


def with_gangs(spec: HostSpec, plan: ClusterPlan) -> HostSpec:
    if not plan.gang_scheduling:
        return spec
    scheduler = spec.units[SCHEDULER]
    # Should a gang miss its wake-up all the same, it sleeps a minute and not five.
    flush = {"pod-max-in-unschedulable-pods-duration": "60s"}
    identity = Certificate(authority=KUBERNETES_CA, common_name=CONTROLLER_USER, client=True)
    jobs = Unit(
        description="Starts, restarts and ends training jobs",
        command=["/usr/bin/python3", "-S", "-m", "agent.api.jobs"],
        flags={
            "server": LOCAL_API,
            "trust": trust_file("kubernetes"),
            "certificate": certificate_file(JOBS),
            "key": key_file(JOBS),
        },
        environment={"PYTHONPATH": AGENT_DIRECTORY},
        after=["kube-apiserver"],
    )
    return replace(
        spec,
        certificates=spec.certificates | {JOBS: identity},
        units=spec.units
        | {SCHEDULER: replace(scheduler, flags=scheduler.flags | flush), JOBS: jobs},
    )
