"""What a healer sees in one look."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Server:
    id: str
    lifecycle: str
    """Auto Scaling's word for it, such as `Pending:Wait` or `InService`."""
    condemned: bool
    """Auto Scaling holds it to be unhealthy, and will replace it."""
    current: bool
    """It was launched from the group's present template."""
    target: str
    """The balancer's word for it, such as `initial` or `healthy`."""

    @property
    def in_service(self) -> bool:
        return self.lifecycle == "InService"

    @property
    def ready(self) -> bool:
        return self.in_service and self.target == "healthy"

    @property
    def unready(self) -> bool:
        """Its probes fail. A host that nobody probes is neither ready nor unready."""
        return self.in_service and self.target in ("unhealthy", "unhealthy.draining")

    @property
    def in_transit(self) -> bool:
        return (
            self.condemned
            or self.lifecycle.startswith(("Pending", "Terminating"))
            or self.target in ("initial", "draining")
        )


@dataclass(frozen=True, kw_only=True)
class Group:
    size: int
    servers: tuple[Server, ...]


@dataclass(frozen=True, kw_only=True)
class View:
    time: float
    me: str
    group: Group
    serving: bool
    """This host's API server is ready and its issuer answers, by this host's own asking."""
    etcd: bool
    """The main etcd has a quorum, as far as this host can tell. Servers need no other."""
    maintenance: bool = False
    """etcd is being restored, and every API server is stopped on purpose."""
