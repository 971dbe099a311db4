"""All that was seen of a cluster at one moment, with no opinion on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from infra.plan.cluster import ClusterPlan
from infra.plan.roles import API, Role
from infra.protocol.api_host import Verdict
from infra.protocol.host_group import Group, Server
from infra.protocol.pools import Node, PoolGroup
from infra.protocol.unit_failures import UnitFailure
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.clients.prometheus import Alert, ErrorRates, Rejection
from kubespoke.operations.status.asking import Unknown

if TYPE_CHECKING:
    from kubespoke.operations.etcd.state import EtcdCluster


@dataclass(frozen=True, kw_only=True)
class Refresh:
    status: str
    """Auto Scaling's word for it, such as `InProgress` or `Failed`."""
    reason: str
    percent: int
    failed_launch: str | None = None
    """What became of the last host that it could not bring into service."""
    last_words: str | None = None
    """What that host itself said."""


@dataclass(frozen=True, kw_only=True)
class GroupHost:
    failures: tuple[UnitFailure, ...] | Unknown
    healer: Verdict | None = None


@dataclass(frozen=True, kw_only=True)
class HostGroup:
    """A role's Auto Scaling group behind the NLB."""

    role: Role
    group: Group | Unknown
    refresh: Refresh | Unknown | None
    hosts: Mapping[str, GroupHost]

    @property
    def servers(self) -> tuple[Server, ...]:
        return () if isinstance(self.group, Unknown) else self.group.servers

    @property
    def outdated(self) -> list[str]:
        return [server.id for server in self.servers if server.in_service and not server.current]


@dataclass(frozen=True, kw_only=True)
class Client:
    """One that got 429s."""

    user: str
    agent: str
    request: str
    count: int


@dataclass(frozen=True, kw_only=True)
class Signals:
    rates: ErrorRates | None
    by_server: Mapping[str, ErrorRates]
    rejections: tuple[Rejection, ...]
    alerts: tuple[Alert, ...]
    heartbeat: bool = True


@dataclass(frozen=True, kw_only=True)
class UnjoinedInstance:
    """An instance of a pool that has no Node."""

    id: str
    pool: str
    launched: datetime | None = None
    """None while it does not run yet, or if there were too many to look up."""
    granted: bool = False
    refusal: tuple[str, str] | None = None
    """The issuer's reason and message."""
    failures: tuple[UnitFailure, ...] | Unknown | None = None
    """None if it was not asked."""


@dataclass(frozen=True, kw_only=True)
class Pools:
    groups: Mapping[str, PoolGroup | Unknown | None]
    """None for a pool that is only in the fleet file."""
    launch_failures: Mapping[str, str]
    nodes: Mapping[str, Node] | Unknown
    """Listed through the load balancer, so it also shows whether the API works."""
    why_unready: Mapping[str, str]
    """Of a few."""
    unjoined: tuple[UnjoinedInstance, ...]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    plan: ClusterPlan
    time: datetime
    hosts: tuple[FleetHost, ...] | Unknown
    """Those that run, without the nodes."""
    behind: frozenset[str] | Unknown
    """The ids of those that run another spec than the fleet file gives."""
    groups: Mapping[str, HostGroup]
    """By role."""
    stores: Mapping[str, EtcdCluster | Unknown]
    restoring: bool
    signals: Signals | Unknown
    throttled: tuple[Client, ...]
    pools: Pools
    unheard_topic: str | None = None
    """The ARN of the alerts' topic, if it has no confirmed subscription."""

    @property
    def api(self) -> HostGroup:
        return self.groups[API.name]
