"""One region's network at one moment. It holds only what is in service, and refers by id."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Network
from typing import Literal

from kubespoke.operations.isolation.spans import NOTHING, Spans

# The targets of routes that are no resource to follow.
LOCAL = "local"
BLACKHOLE = "blackhole"
INTERNET = "internet"


@dataclass(frozen=True, kw_only=True)
class Vpc:
    id: str
    addresses: Spans
    fleet: str | None = None
    cluster: str | None = None
    has_ipv6: bool = False


@dataclass(frozen=True, kw_only=True)
class Subnet:
    id: str
    vpc: str
    zone: str
    addresses: Spans
    table: str | None = None
    """None leaves it to the VPC's main table."""


@dataclass(frozen=True, kw_only=True)
class Route:
    destination: IPv4Network
    target: str
    propagated: bool = False
    prefix_list: str | None = None
    """A route to a prefix list appears once for each entry."""

    @cached_property
    def written(self) -> str:
        """The destination as the table shows it."""
        return self.prefix_list or str(self.destination)


@dataclass(frozen=True, kw_only=True)
class RouteTable:
    """A VPC's or a transit gateway's. The targets in a gateway's are attachments."""

    id: str
    routes: tuple[Route, ...]
    main_of: str | None = None


@dataclass(frozen=True, kw_only=True)
class Attachment:
    """A VPC's link to a transit gateway."""

    id: str
    gateway: str
    vpc: str
    subnets: tuple[str, ...]
    table: str | None
    """What routes its packets. A table that the snapshot lacks could not be read in full."""


@dataclass(frozen=True, kw_only=True)
class Peering:
    id: str
    vpcs: tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class Nat:
    id: str
    subnet: str
    addresses: Spans


@dataclass(frozen=True, kw_only=True)
class Rule:
    direction: Literal["in", "out"]
    ports: Spans
    addresses: Spans = NOTHING
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Group:
    id: str
    rules: tuple[Rule, ...]


@dataclass(frozen=True, kw_only=True)
class Interface:
    """Of something that opens or accepts connections, so not of a NAT or transit gateway."""

    id: str
    subnet: str
    addresses: Spans
    groups: tuple[str, ...]
    """With none, nothing is filtered."""
    description: str = ""
    role: str | None = None


@dataclass(frozen=True, kw_only=True)
class VpnEndpoint:
    id: str
    vpc: str | None
    groups: tuple[str, ...]
    routes: Mapping[str, Spans]
    """For each associated subnet, the destinations that are routed through it."""
    authorized: Spans
    """What at least one group of people may reach."""


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    vpcs: tuple[Vpc, ...] = ()
    subnets: tuple[Subnet, ...] = ()
    tables: tuple[RouteTable, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    peerings: tuple[Peering, ...] = ()
    nats: tuple[Nat, ...] = ()
    groups: tuple[Group, ...] = ()
    interfaces: tuple[Interface, ...] = ()
    endpoints: tuple[VpnEndpoint, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    """Name tags, by id."""
    denied: tuple[str, ...] = ()
    """The IAM actions that were refused."""

    def label(self, id_: str) -> str:
        return f"{id_} ({self.names[id_]})" if id_ in self.names else id_
