"""The rules about CIDRs: which must lie inside which, and which must not overlap."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network

from infra.fleet.model import Cluster, Fleet
from infra.fleet.pools import Pool
from infra.fleet.report import FieldPath, Report, dotted
from infra.fleet.rules import clusters_of, pools_of
from infra.fleet.section import Section, where_readable
from infra.plan import addresses
from infra.plan.addresses import DOCKER_RANGE, MAX_VPC_BLOCKS, PRIVATE_FAMILIES

_MAX_CLASHES = 3  # for one CIDR; they all have the same fix
_ONLY_FIRST = IPv4Network("172.31.0.0/16")


@dataclass(frozen=True, kw_only=True)
class _Cidr:
    cidr: IPv4Network
    at: FieldPath = ()
    label: str = ""

    def __str__(self) -> str:
        return f"{self.label or dotted(self.at)} ({self.cidr})"


_DOCKER = _Cidr(cidr=DOCKER_RANGE, label="the CIDR that Docker and some AWS services use")


class _Space:
    """Where CIDRs of one kind belong. It never offers the same free CIDR to two of them."""

    def __init__(self, report: Report, within: list[_Cidr], taken: Iterable[_Cidr]) -> None:
        self._report = report
        self._within = within
        self._taken = [used.cidr for used in taken]
        self._offers: dict[FieldPath, str] = {}

    def keep_inside(self, own: _Cidr) -> None:
        for outer in self._within:
            if not own.cidr.subnet_of(outer.cidr):
                self._blame(own, "is not inside", outer)

    def keep_apart(self, own: _Cidr, others: Iterable[_Cidr]) -> None:
        clashes = [other for other in others if own.cidr.overlaps(other.cidr)]
        for other in clashes[:_MAX_CLASHES]:
            self._blame(own, "overlaps", other)

    def offer(self, own: _Cidr, prefixlen: int) -> str:
        if own.at not in self._offers:
            self._offers[own.at] = self._take(own, prefixlen)
        return self._offers[own.at]

    def _take(self, own: _Cidr, prefixlen: int) -> str:
        taken = list(self._taken)
        taken.remove(own.cidr)
        home = sorted(PRIVATE_FAMILIES, key=lambda family: not family.overlaps(own.cidr))
        for outer in [outer.cidr for outer in self._within] or home:
            if free := addresses.free_range(outer, prefixlen, taken):
                self._taken.append(free)
                return f"{free} is free"
        wider = f"widen {dotted(self._within[0].at)}" if self._within else "use a smaller one"
        return f"no /{prefixlen} is free, so {wider}"

    def _blame(self, own: _Cidr, relation: str, other: _Cidr) -> None:
        message = f"{relation} {other}; {self.offer(own, own.cidr.prefixlen)}"
        at = own.at
        if not self._report.is_written(at):
            at, message = ("defaults", at[-1]), f"the built-in {own.cidr} {message}"
        self._report.value(at, message, cause=(relation, other.cidr))


def check_cidrs(fleet: Fleet, report: Report) -> None:
    spokes = list(_read(fleet, (), "spokes_cidr"))
    hub: list[_Cidr] = []
    with where_readable():
        hub += [*_read(fleet.hub, ("hub",), "cidr"), *_read(fleet.hub, ("hub",), "vpn_cidr")]
    offices: list[_Cidr] = []
    with where_readable():
        for index, cidr in enumerate(fleet.hub.office_cidrs):
            offices.append(_Cidr(cidr=cidr, at=("hub", "office_cidrs", index)))
    clusters = [r for at, c in clusters_of(fleet) for r in _read(c, at, "cidr")]
    services = [r for at, c in clusters_of(fleet) for r in _read(c, at, "service_cidr")]

    outside = _Space(report, [], [_DOCKER, *spokes, *hub, *offices, *clusters, *services])
    for index, own in enumerate(hub):
        outside.keep_apart(own, [_DOCKER, *spokes, *hub[:index]])
    for own in services:
        # Services never leave their cluster, so clusters may share a CIDR for them.
        home = [c for c in clusters if c.at[1] == own.at[1] and c.cidr.overlaps(own.cidr)]
        outside.keep_apart(own, [_DOCKER, *(home or spokes), *hub])
    for index, own in enumerate(offices):
        # An office's addresses are a given, so no free CIDR is offered for them.
        for other in (_DOCKER, *spokes, *hub, *services, *offices[:index]):
            if own.cidr.overlaps(other.cidr):
                message = f"overlaps {other}; narrow it, or move the other CIDR"
                report.value(own.at, message, cause=other.cidr)

    inside = _Space(report, spokes, [_DOCKER, *hub, *clusters, *services])
    for index, own in enumerate(clusters):
        inside.keep_inside(own)
        inside.keep_apart(own, [_DOCKER, *hub, *clusters[:index]])

    with where_readable():
        _hub_size(fleet, report)
    for at, cluster in clusters_of(fleet):
        _check_pools(at, cluster, report)


def _read(section: Section, at: FieldPath, key: str) -> Iterator[_Cidr]:
    with where_readable():
        if cidr := getattr(section, key):
            yield _Cidr(cidr=cidr, at=(*at, key))


def _hub_size(fleet: Fleet, report: Report) -> None:
    if fleet.zones and fleet.hub.cidr.prefixlen > (needed := addresses.hub_prefix(fleet.zones)):
        message = f"has no room for the subnets of {max(fleet.zones)}; use a /{needed} or larger"
        report.value(("hub", "cidr"), message)


def _check_pools(at: FieldPath, cluster: Cluster, report: Report) -> None:
    within = list(_read(cluster, at, "cidr"))
    label = f"the control plane's part of {dotted(at)}.cidr"
    fixed = [_Cidr(cidr=addresses.fixed_range(outer.cidr), label=label) for outer in within]
    pools = {
        r: pool for pool_at, pool in pools_of(at, cluster) for r in _read(pool, pool_at, "cidr")
    }
    cidrs = list(pools)

    space = _Space(report, within, [*fixed, *cidrs])
    for index, own in enumerate(cidrs):
        with where_readable():
            _pool_size(own, pools[own], space, report)
        space.keep_inside(own)
        space.keep_apart(own, [*fixed, *cidrs[:index]])
    for outer in within:
        inside = (pool.cidr for pool in cidrs if pool.cidr.subnet_of(outer.cidr))
        _, *further = addresses.vpc_blocks(outer.cidr, inside)
        if _ONLY_FIRST in further:
            message = f"has a pool in {_ONLY_FIRST}, which AWS adds to no VPC; move the pool"
            report.value(outer.at, message)
        if (blocks := 1 + len(further)) > MAX_VPC_BLOCKS:
            report.value(
                outer.at,
                f"needs {blocks} VPC blocks of /16 for its control plane and pools, and the quota "
                f"L-83CA0A9D allows {MAX_VPC_BLOCKS} by default; pack the pools into fewer",
            )


def _pool_size(own: _Cidr, pool: Pool, space: _Space, report: Report) -> None:
    if (room := addresses.pool_capacity(own.cidr.prefixlen, pool.prefixes)) < pool.max:
        needed = addresses.pool_prefix(pool.max, pool.prefixes)
        each = f" with {pool.prefixes} prefixes each" if pool.prefixes > 1 else ""
        report.value(
            own.at,
            f"is too small: it holds {room} nodes{each}, and max is {pool.max}, "
            f"which needs a /{needed}; {space.offer(own, needed)}",
            cause=("too small", needed),
        )
