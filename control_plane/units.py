"""What a daemon of the agent consists of. `daemons.py` lists them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from control_plane.policies import Policies, Statement
from infra.keys.names import KUBERNETES_CA
from infra.plan import ports
from infra.plan.cluster import ClusterPlan
from infra.plan.manifests import Manifest, binding, cluster_role, user
from infra.plan.pool import PoolPlan
from infra.plan.roles import Role
from infra.plan.signals import Alert
from infra.plan.spec import (
    AGENT_DIRECTORY,
    Certificate,
    HostSpec,
    Unit,
    certificate_file,
    key_file,
    trust_file,
)

# Never the NLB: a host's own components must not depend on it, or on its peers.
LOCAL_API = f"https://127.0.0.1:{ports.API_SERVER}"

AGENT_ENVIRONMENT = {"PYTHONPATH": AGENT_DIRECTORY}


def agent_command(module: str) -> list[str]:
    # -S keeps the image's own libraries from shadowing or mixing with the agent's.
    return ["/usr/bin/python3", "-S", "-m", module]


def local_client_flags(certificate: str) -> dict[str, str]:
    """For a client of its own host's API server."""
    return {
        "server": LOCAL_API,
        "trust": trust_file("kubernetes"),
        "client-certificate": certificate_file(certificate),
        "client-key": key_file(certificate),
    }


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """What the monitor scrapes of a daemon, over plain HTTP."""

    job: str
    port: int
    series: Sequence[str]
    """The monitor drops all others."""
    path: str = "/metrics"
    often: bool = False
    """At the interval of the API servers' metrics."""
    has_own_alert: bool = False
    """Without one, MonitorScrapeFailing reports that the scrapes fail."""


@dataclass(frozen=True, kw_only=True)
class Host:
    """A host that a daemon is rendered for."""

    account: str
    role: Role
    name: str
    spec: HostSpec
    """Before any daemon is added."""
    units: Sequence[str]
    """The names of all that it will run."""
    pool: PoolPlan | None = None
    """Of a node."""


@dataclass(frozen=True)
class Daemon:
    """A subclass sets the names, and overrides only what it needs."""

    plan: ClusterPlan

    name: ClassVar[str]
    """Of its unit, and of the certificate that it serves."""
    description: ClassVar[str]
    module: ClassVar[str]
    roles: ClassVar[Sequence[Role]]
    after: ClassVar[Sequence[str]] = ()
    as_root: ClassVar[bool] = False
    tls_port: ClassVar[int | None] = None
    """It serves here, with the certificate of its name."""
    metrics: ClassVar[Metrics | None] = None
    user: ClassVar[str | None] = None
    """With one, it is a client of its host's API server, and may do what `rules` says."""

    @property
    def runs(self) -> bool:
        """Whether this cluster has it."""
        return True

    def flags(self, host: Host) -> dict[str, str]:
        """Besides those for its port and its certificates."""
        return {}

    def files(self, host: Host) -> dict[str, str]:
        return {}

    def statements(self, policies: Policies, role: Role) -> Iterable[Statement]:
        """What it adds to its hosts' IAM role."""
        return ()

    def rules(self) -> Iterable[Manifest]:
        """Of its ClusterRole."""
        return ()

    def alerts(self) -> Iterable[Alert]:
        """Each needs an entry in docs/runbooks.md."""
        return ()

    def certificates(self, host: Host) -> dict[str, Certificate]:
        if not self.user:
            return {}
        client = Certificate(authority=KUBERNETES_CA, common_name=self.user, client=True)
        return {self._client_certificate: client}

    def rbac(self) -> list[Manifest]:
        """Objects for the add-ons stack."""
        if not self.user or not (rules := list(self.rules())):
            return []
        name = self.name.replace("-", ":", 1)
        return [cluster_role(name, *rules), binding(name, name, [user(self.user)])]

    def unit(self, host: Host) -> Unit:
        flags = local_client_flags(self._client_certificate) if self.user else {}
        if self.tls_port:
            flags |= {"certificate": certificate_file(self.name), "key": key_file(self.name)}
            flags |= {"port": str(self.tls_port)}
        if self.metrics:
            flags["metrics-port" if self.tls_port else "port"] = str(self.metrics.port)
        return Unit(
            description=self.description,
            command=agent_command(self.module),
            flags=flags | self.flags(host),
            address_flags=["address"] if "port" in flags else [],
            environment=AGENT_ENVIRONMENT,
            after=list(self.after),
            tls_ports=[self.tls_port] if self.tls_port else [],
            as_root=self.as_root,
        )

    @property
    def _client_certificate(self) -> str:
        return f"{self.name}-client"
