"""What `gang_scheduling` changes on an API host: its scheduler, and two controllers."""

from dataclasses import replace

from control_plane.api.configs import LOCAL_API
from infra.aws.account import Account
from infra.errors import KubespokeError
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import (
    AGENT_DIRECTORY,
    Certificate,
    HostSpec,
    Unit,
    certificate_file,
    key_file,
    trust_file,
)
from infra.plan.timers import TIMERS
from infra.protocol.gangs import GANGS_USER, JOBS_USER
from infra.release.contents import RoleRelease
from infra.release.go import why_go_cannot_run
from infra.release.scheduler import NATIVE_MINOR

SCHEDULER = "kube-scheduler"
JOBS = "kubespoke-jobs"
GANGS = "kubespoke-gangs"

_PYTHON = ["/usr/bin/python3", "-S", "-m"]
_AGENT = {"PYTHONPATH": AGENT_DIRECTORY}
_LEASE_SECONDS = 15  # kube-scheduler's own


def require_buildable(plan: ClusterPlan, account: Account) -> None:
    """Call it before any resource is registered: the build itself comes half way through."""
    if not (scheduler := plan.coscheduler) or scheduler.path.exists():
        return
    if (reason := why_go_cannot_run()) and not account.has_released(plan.names, scheduler.key):
        raise KubespokeError(
            f"the gang scheduler of {plan.name} has to be built, and "
            f"{reason}. Kubernetes 1.{NATIVE_MINOR} and later need no build"
        )


def with_gang_scheduler(release: RoleRelease, plan: ClusterPlan) -> RoleRelease:
    """Ours takes the place of the stock binary, so a host cannot run both."""
    if not (scheduler := plan.coscheduler):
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
    users = {JOBS: JOBS_USER}
    units = {
        SCHEDULER: replace(scheduler, flags=scheduler.flags | flush),
        JOBS: _controller(JOBS, "Starts, restarts and ends training jobs", "agent.api.jobs"),
    }
    if plan.native_gangs:
        gangs = _controller(GANGS, "Gives each gang Kubernetes' own PodGroup", "agent.api.gangs")
        metrics = {"port": str(ports.GANG_METRICS)}
        users[GANGS] = GANGS_USER
        units[GANGS] = replace(gangs, flags=gangs.flags | metrics, address_flags=["address"])
        units[SCHEDULER] = _after_handover(units[SCHEDULER], plan)
    certificates = {
        name: Certificate(authority=KUBERNETES_CA, common_name=user, client=True)
        for name, user in users.items()
    }
    return replace(spec, certificates=spec.certificates | certificates, units=spec.units | units)


def _controller(name: str, description: str, module: str) -> Unit:
    return Unit(
        description=description,
        command=[*_PYTHON, module],
        flags=_local_client(name),
        environment=_AGENT,
        after=["kube-apiserver"],
    )


def _after_handover(scheduler: Unit, plan: ClusterPlan) -> Unit:
    timers = TIMERS[plan.timers]
    # An old host's API server takes requests for this long after its scheduler has stopped.
    quiet = max(timers.shutdown_delay, _LEASE_SECONDS) + timers.margin
    options = _local_client("scheduler") | {"quiet-seconds": str(quiet)}
    handover = [*_PYTHON, "agent.api.gangs.handover", *(f"--{k}={v}" for k, v in options.items())]
    return replace(scheduler, command=[*handover, "--", *scheduler.command], environment=_AGENT)


def _local_client(certificate: str) -> dict[str, str]:
    return {
        "server": LOCAL_API,
        "trust": trust_file("kubernetes"),
        "certificate": certificate_file(certificate),
        "key": key_file(certificate),
    }
