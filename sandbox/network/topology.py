"""An account's network as plain data. What is deleted, detached or not yet ready is left out."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields, replace
from ipaddress import IPv4Network
from typing import Self

ICMP, TCP, UDP = 1, 6, 17
LOCAL = "local"


@dataclass(frozen=True, order=True)
class Service:
    protocol: int = -1
    """-1 for all of them."""
    low: int = 0
    high: int = 0xFFFF
    """Ports or, for ICMP, 256 * type + code."""

    def shared_with(self, other: "Service") -> "Service | None":
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high or len({self.protocol, other.protocol} - {-1}) > 1:
            return None
        return Service(max(self.protocol, other.protocol), low, high)


@dataclass(frozen=True)
class Rule:
    service: Service
    peer: IPv4Network | str
    """A range, or a group's id."""


@dataclass(frozen=True, kw_only=True)
class Group:
    inbound: tuple[Rule, ...] = ()
    outbound: tuple[Rule, ...] = ()


@dataclass(frozen=True)
class Route:
    destination: IPv4Network
    target: str | None
    """LOCAL or a resource's id. None is a blackhole."""


@dataclass(frozen=True, kw_only=True)
class Subnet:
    vpc: str
    zone: str
    routes: tuple[Route, ...]
    s3_endpoint: bool = False
    """Whether its route table names a gateway endpoint for S3."""


@dataclass(frozen=True, kw_only=True)
class Interface:
    subnet: str
    blocks: tuple[IPv4Network, ...]
    """Its primary address, then any other addresses and its prefixes."""
    groups: tuple[str, ...] | None
    """None where nothing is filtered: on a NAT gateway, and on a balancer that has no group."""


@dataclass(frozen=True, kw_only=True)
class Nat:
    interface: Interface
    public: bool


@dataclass(frozen=True, kw_only=True)
class Attachment:
    gateway: str
    vpc: str
    subnets: tuple[str, ...]
    routes: tuple[Route, ...]
    """Those of the gateway's table that it is associated with, the static ones first."""


@dataclass(frozen=True, kw_only=True)
class Vpn:
    """A Client VPN endpoint, as a client that has landed in one of its subnets finds it."""

    interface: Interface
    routed: tuple[IPv4Network, ...]
    authorized: tuple[IPv4Network, ...]


@dataclass(frozen=True, kw_only=True)
class Topology:
    """Everything is by id, oldest first."""

    subnets: dict[str, Subnet] = field(default_factory=dict)
    interfaces: dict[str, Interface] = field(default_factory=dict)
    """Those that a host or a load balancer may stand behind."""
    groups: dict[str, Group] = field(default_factory=dict)
    nats: dict[str, Nat] = field(default_factory=dict)
    internet_gateways: dict[str, str] = field(default_factory=dict)
    """The VPC of each."""
    peerings: dict[str, frozenset[str]] = field(default_factory=dict)
    """The two VPCs of each."""
    attachments: dict[str, Attachment] = field(default_factory=dict)
    vpns: dict[str, Vpn] = field(default_factory=dict)
    """One for each subnet of each endpoint, by its interface there."""

    def without(self, zones: Collection[str]) -> Self:
        """No packet starts in these zones, ends there or passes a gateway there."""
        left = {id_: subnet for id_, subnet in self.subnets.items() if subnet.zone not in zones}
        return replace(self, subnets=left)

    @classmethod
    def joined(cls, regions: Iterable[Self]) -> Self:
        whole = cls()
        for region in regions:
            for kind in fields(cls):
                getattr(whole, kind.name).update(getattr(region, kind.name))
        return whole
