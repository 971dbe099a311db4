"""Kubernetes on an API host: kube-apiserver, the controller manager and the scheduler."""

from control_plane.api import configs
from control_plane.api.flags import api_server_flags, controller_manager_flags, scheduler_flags
from control_plane.api.gangs import after_handover
from control_plane.daemons import Probe
from control_plane.units import AGENT_ENVIRONMENT, agent_command
from infra.keys.names import ETCD_CA, EVENTS_ETCD_CA, FRONT_PROXY_CA, KUBERNETES_CA
from infra.plan import ports
from infra.plan.api_flags import merged
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import (
    BINARY_DIRECTORY,
    Certificate,
    HostSpec,
    Unit,
)
from infra.plan.timers import TIMERS
from infra.release.oidc import OidcIssuer


def api_spec(plan: ClusterPlan, account: str, binaries: dict[str, str]) -> HostSpec:
    return HostSpec(
        role="api",
        programs=binaries,
        secret_prefix=plan.names.secret_prefix,
        trust={
            "kubernetes": [KUBERNETES_CA],
            "front-proxy": [FRONT_PROXY_CA],
            "etcd": [ETCD_CA, EVENTS_ETCD_CA],
        },
        certificates=_certificates(plan),
        files=configs.files(plan),
        units=_units(plan, account),
    )


def _certificates(plan: ClusterPlan) -> dict[str, Certificate]:
    def client(ca: str, name: str, *, server: bool = False) -> Certificate:
        return Certificate(authority=ca, common_name=name, client=True, server=server)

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
        # The events fallback serves it too, to an API server that trusts only etcd's CAs there.
        "etcd-client": client(ETCD_CA, "kube-apiserver", server=True),
        "kubelet-client": client(KUBERNETES_CA, "kube-apiserver-kubelet-client"),
        "front-proxy-client": client(FRONT_PROXY_CA, "front-proxy-client"),
        "controller-manager": client(KUBERNETES_CA, "system:kube-controller-manager", server=True),
        "scheduler": client(KUBERNETES_CA, "system:kube-scheduler", server=True),
    }


def _units(plan: ClusterPlan, account: str) -> dict[str, Unit]:
    timers = TIMERS[plan.timers]
    scheduler = Unit(
        description="Kubernetes scheduler",
        command=[f"{BINARY_DIRECTORY}/kube-scheduler"],
        flags=scheduler_flags(plan),
        tls_ports=[ports.SCHEDULER],
        address_flags=["bind-address"],
        after=["kube-apiserver"],
    )
    return {
        "kube-apiserver": Unit(
            description="Kubernetes API server",
            command=[
                # The wrapper lets it start while the events etcd is down.
                *agent_command("agent.api.events_fallback"),
                f"{BINARY_DIRECTORY}/kube-apiserver",
                # Of this repeated flag the first signs, and the one in `flags` keeps its tokens
                # valid. It is there without IRSA too, so that a first pod role rolls nothing.
                f"--service-account-issuer={OidcIssuer(plan.names, account).url}",
            ],
            flags=merged(api_server_flags(plan), plan.api.extra_flags),
            address_flags=["advertise-address"],
            environment={"GOMEMLIMIT": f"{plan.api.memory_limit_mib}MiB", **AGENT_ENVIRONMENT},
            # Units stop in reverse order, so the probe is there to report the shutdown.
            after=[Probe.name],
            tls_ports=[ports.API_SERVER],
            log_directory="kubernetes",
            stop_seconds=timers.stop_timeout,
        ),
        "kube-controller-manager": Unit(
            description="Kubernetes controller manager",
            command=[f"{BINARY_DIRECTORY}/kube-controller-manager"],
            flags=controller_manager_flags(plan),
            tls_ports=[ports.CONTROLLER_MANAGER],
            address_flags=["bind-address"],
            after=["kube-apiserver"],
        ),
        "kube-scheduler": after_handover(scheduler, plan),
    }
