"""What an API host runs: kube-apiserver, the controller manager, the scheduler and a probe."""

from control_plane.api import configs
from control_plane.api.flags import api_server_flags, controller_manager_flags, scheduler_flags
from infra.keys.names import ETCD_CA, EVENTS_ETCD_CA, FRONT_PROXY_CA, KUBERNETES_CA
from infra.plan import ports
from infra.plan.api_flags import merged
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import (
    AGENT_DIRECTORY,
    PROGRAM_DIRECTORY,
    Certificate,
    HostSpec,
    Unit,
    trust_file,
)
from infra.plan.timers import TIMERS
from infra.release.contents import RoleRelease

# A server can do without its events store. Counting it would take every server out at once.
_READINESS = "/readyz?exclude=etcd-override-0&exclude=etcd-override-readiness-0"


def api_spec(plan: ClusterPlan, release: RoleRelease) -> HostSpec:
    return HostSpec(
        role="api",
        agent=release.agent,
        programs=release.programs,
        secret_prefix=plan.names.secret_prefix,
        trust={
            "kubernetes": [KUBERNETES_CA],
            "front-proxy": [FRONT_PROXY_CA],
            "etcd": [ETCD_CA, EVENTS_ETCD_CA],
        },
        certificates=_certificates(plan),
        files=configs.files(plan),
        units=_units(plan),
    )


def _certificates(plan: ClusterPlan) -> dict[str, Certificate]:
    def client(authority: str, name: str, *, server: bool = False) -> Certificate:
        return Certificate(authority=authority, common_name=name, client=True, server=server)

    return {
        "api-server": Certificate(
            authority=KUBERNETES_CA,
            common_name="kube-apiserver",
            server=True,
            behind_balancer=True,
            names=[
                str(plan.service_cidr[1]),
                "kubernetes",
                "kubernetes.default",
                "kubernetes.default.svc",
                "kubernetes.default.svc.cluster.local",
            ],
        ),
        "etcd-client": client(ETCD_CA, "kube-apiserver"),
        "kubelet-client": client(KUBERNETES_CA, "kube-apiserver-kubelet-client"),
        "front-proxy-client": client(FRONT_PROXY_CA, "front-proxy-client"),
        "controller-manager": client(KUBERNETES_CA, "system:kube-controller-manager", server=True),
        "scheduler": client(KUBERNETES_CA, "system:kube-scheduler", server=True),
    }


def _units(plan: ClusterPlan) -> dict[str, Unit]:
    timers = TIMERS[plan.timers]
    return {
        "kube-apiserver": Unit(
            description="Kubernetes API server",
            command=[f"{PROGRAM_DIRECTORY}/kube-apiserver"],
            flags=merged(api_server_flags(plan), plan.api.extra_flags),
            address_flags=["advertise-address"],
            environment={"GOMEMLIMIT": f"{plan.api.memory_limit_mib}MiB"},
            # Units stop in reverse order, so the probe is there to report the shutdown.
            after=["kubespoke-probe"],
            log_directory="kubernetes",
            stop_seconds=timers.stop_timeout,
        ),
        "kube-controller-manager": Unit(
            description="Kubernetes controller manager",
            command=[f"{PROGRAM_DIRECTORY}/kube-controller-manager"],
            flags=controller_manager_flags(plan),
            address_flags=["bind-address"],
            after=["kube-apiserver"],
        ),
        "kube-scheduler": Unit(
            description="Kubernetes scheduler",
            command=[f"{PROGRAM_DIRECTORY}/kube-scheduler"],
            flags=scheduler_flags(plan),
            address_flags=["bind-address"],
            after=["kube-apiserver"],
        ),
        "kubespoke-probe": Unit(
            description="The API server's readiness, for the load balancer",
            command=["/usr/bin/python3", "-m", "agent.api.probe"],
            flags={
                "port": str(ports.API_PROBE),
                "url": configs.LOCAL_API + _READINESS,
                "trust": trust_file("kubernetes"),
                "timeout": str(timers.probe_timeout),
            },
            address_flags=["address"],
            environment={"PYTHONPATH": AGENT_DIRECTORY},
        ),
    }
