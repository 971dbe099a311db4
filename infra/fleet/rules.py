"""The rules between fields, apart from those about CIDRs."""

from collections.abc import Iterator

from infra.fleet import identities, values
from infra.fleet.company import MAX_TAGS
from infra.fleet.model import Cluster, Fleet, Hub
from infra.fleet.pool_rules import check_pool
from infra.fleet.pools import Pool
from infra.fleet.report import FieldPath, Report, dotted
from infra.fleet.section import Section, where_readable
from infra.fleet.team_rules import check_teams
from infra.plan import sizing
from infra.plan.api_flags import ADMISSION_CONFIG_FLAG, needed_but_off
from infra.plan.instance_types import control_plane_gib
from infra.plan.names import partition_of
from infra.release.catalog import ETCD_VERSION, PACKAGED_KUBERNETES
from infra.release.scheduler import MINORS, NATIVE_MINOR
from infra.release.support import minor_of

MAX_OFFICES = 16  # each takes two of the 60 rules that a security group may have by default

# Until then, an API server finds the pods of webhooks and aggregated APIs in Endpoints.
_ROUTES_BY_SLICES = 34
# What only looks like an ARN may stand under these keys.
_FREE_TEXT = (
    *("tags", "labels", "kubelet", "boot_script", "monitor"),
    *("api_server_flags", "vpn_groups", "groups"),
)


def clusters_of(fleet: Fleet) -> Iterator[tuple[FieldPath, Cluster]]:
    with where_readable():
        yield from ((("clusters", name), cluster) for name, cluster in fleet.clusters.items())


def pools_of(at: FieldPath, cluster: Cluster) -> Iterator[tuple[FieldPath, Pool]]:
    with where_readable():
        yield from (((*at, "pools", name), pool) for name, pool in cluster.pools.items())


def check_rules(fleet: Fleet, report: Report) -> None:
    with where_readable():
        _zone_list(("zones",), fleet.zones, report)
        for index, zone in enumerate(fleet.zones):
            if zone[:-1] != fleet.region:
                fix = f"write {fleet.region}{zone[-1]}, or change the region"
                report.value(("zones", index), f"is not in {fleet.region}; {fix}")
    for hub_rule in (_vpn_cidr, _office_count):
        with where_readable():
            hub_rule(fleet.hub, report)
    # Largest first: where many share a host type, the one suggestion then suits them all.
    for at, cluster in sorted(clusters_of(fleet), key=lambda entry: -_nodes(entry[1])):
        _name(at, report)
        for rule in (_packaged_version, _api_server_type, _etcd_type, _pool_total, _access):
            with where_readable():
                rule(at, cluster, report)
        for rule in (_gang_scheduler, _api_server_flags, _legacy_endpoints, _groups, _cache):
            with where_readable():
                rule(at, cluster, report)
        check_teams(at, cluster, report)
        with where_readable():
            _etcd_zones((*at, "control_plane", "etcd_zones"), cluster, fleet, report)
        with where_readable():
            if cluster.vpn_groups and not fleet.hub.saml_provider:
                message = "has no effect, as only SAML tells the VPN a person's groups"
                report.value((*at, "vpn_groups"), f"{message}; set hub.saml_provider, or remove it")
        for pool_at, pool in pools_of(at, cluster):
            _name(pool_at, report)
            with where_readable():
                _fleet_zone((*pool_at, "zone"), pool.zone, fleet, report)
            check_pool(pool_at, pool, cluster, report)
    for at, arn in _arns(fleet):
        with where_readable():
            _in_this_region(at, arn, fleet.region, report)
    for at, tags in _tag_levels(fleet):
        _tags(at, tags, report)


def _arns(fleet: Fleet) -> Iterator[tuple[FieldPath, str]]:
    """Every ARN in the file, with its place."""

    def under(at: FieldPath, value: object) -> Iterator[tuple[FieldPath, str]]:
        if isinstance(value, str) and value.startswith("arn:"):
            yield at, value
        elif isinstance(value, tuple):
            for index, each in enumerate(value):
                yield from under((*at, index), each)
        elif isinstance(value, dict | Section):
            for key, each in (value if isinstance(value, dict) else vars(value)).items():
                if at[-1:] == ("access",) and len(at) == 3:
                    yield (*at, key), key
                elif isinstance(value, dict) or key not in _FREE_TEXT:
                    yield from under((*at, key), each)

    return under((), fleet)


def _in_this_region(at: FieldPath, arn: str, region: str, report: Report) -> None:
    blame = report.key if at[-1] == arn else report.value
    _, partition, _, its_region, *_ = arn.split(":")
    if partition != (own := partition_of(region)):
        blame(at, f"is in the partition {partition}, and {region} in {own}; begin with arn:{own}:")
    elif its_region not in ("", region):
        blame(at, f"is in {its_region}; name one in {region}")


def _tag_levels(fleet: Fleet) -> Iterator[tuple[FieldPath, list[str]]]:
    """Each `tags`, with the keys above it and then its own."""
    with where_readable():
        yield ("tags",), [*fleet.tags]
        for at, cluster in clusters_of(fleet):
            if cluster.tags:
                yield (*at, "tags"), [*fleet.tags, *cluster.tags]
            for pool_at, pool in pools_of(at, cluster):
                if pool.tags:
                    yield (*pool_at, "tags"), [*fleet.tags, *cluster.tags, *pool.tags]


def _tags(at: FieldPath, keys: list[str], report: Report) -> None:
    if (count := len(set(keys))) > MAX_TAGS:
        report.value(at, f"makes {count} tags with those above it; keep at most {MAX_TAGS}")
    seen: dict[str, str] = {}
    for key in keys:
        if (first := seen.setdefault(key.lower(), key)) != key and report.is_written((*at, key)):
            report.key((*at, key), f"is the same key as {first} to IAM; write {first}")


def _vpn_cidr(hub: Hub, report: Report) -> None:
    if hub.vpn and hub.vpn_cidr is None:
        report.value(("hub", "vpn_cidr"), "is missing; add it, or write `vpn: false`")


def _office_count(hub: Hub, report: Report) -> None:
    if (count := len(hub.office_cidrs)) > MAX_OFFICES:
        message = f"has {count} CIDRs; join them into at most {MAX_OFFICES} wider ones"
        report.value(("hub", "office_cidrs"), message)


def _access(at: FieldPath, cluster: Cluster, report: Report) -> None:
    """STS names a role without its path, so two such entries could not be told apart."""
    seen: dict[str, str] = {}
    for arn in cluster.access:
        if (first := seen.setdefault(identities.identity(arn), arn)) != arn:
            place = report.place((*at, "access", first))
            report.key((*at, "access", arn), f"has the account and name of {place}; keep one")


def _nodes(cluster: Cluster) -> int:
    with where_readable():
        return cluster.max_nodes
    return 1


def _name(at: FieldPath, report: Report) -> None:
    if at == ("clusters", "hub"):
        report.key(at, "is the name of the hub's stack; give the cluster another")
    try:
        values.name(at[-1])
    except ValueError as error:
        report.key(at, str(error))


def _zone_list(at: FieldPath, zones: tuple[str, ...], report: Report) -> None:
    if not zones:
        report.value(at, "is empty; list at least one zone, and three for etcd to survive a loss")
    for index, zone in enumerate(zones):
        if zones.index(zone) < index:
            report.value((*at, index), "is listed twice; keep one")


def _fleet_zone(at: FieldPath, zone: str, fleet: Fleet, report: Report) -> None:
    if fleet.zones and zone not in fleet.zones:
        zones = ", ".join(sorted(set(fleet.zones)))
        report.value(at, f"is not one of the fleet's zones; add it there, or use one of {zones}")


def _etcd_zones(at: FieldPath, cluster: Cluster, fleet: Fleet, report: Report) -> None:
    if (zones := cluster.control_plane.etcd_zones) is not None:
        _zone_list(at, zones, report)
        for index, zone in enumerate(zones):
            _fleet_zone((*at, index), zone, fleet, report)


def _packaged_version(at: FieldPath, cluster: Cluster, report: Report) -> None:
    if cluster.binaries == "packaged" and cluster.kubernetes not in PACKAGED_KUBERNETES:
        fix = f"use one of {', '.join(PACKAGED_KUBERNETES)}, or write `binaries: upstream`"
        report.value((*at, "kubernetes"), f"has no build for `binaries: packaged`; {fix}")
    etcd = cluster.control_plane.etcd_version
    if cluster.binaries == "packaged" and etcd not in (None, ETCD_VERSION):
        field, fix = (*at, "control_plane", "etcd_version"), f"remove it to get {ETCD_VERSION}"
        report.value(field, f"has no build for `binaries: packaged`; {fix}")


def _gang_scheduler(at: FieldPath, cluster: Cluster, report: Report) -> None:
    if cluster.gang_scheduling and minor_of(cluster.kubernetes) < MINORS[0]:
        fix = f"use 1.{MINORS[0]} or later, or write `gang_scheduling: false`"
        report.value((*at, "kubernetes"), f"has no gang scheduler; {fix}")


def _api_server_flags(at: FieldPath, cluster: Cluster, report: Report) -> None:
    at, flags = (*at, "control_plane", "api_server_flags"), cluster.control_plane.api_server_flags
    for flag, value in flags.items():
        if off := ", ".join(needed_but_off(flag, value)):
            report.value((*at, flag), f"turns off {off}, which kubespoke relies on; leave that on")
    native_gangs = cluster.gang_scheduling and minor_of(cluster.kubernetes) >= NATIVE_MINOR
    if native_gangs and ADMISSION_CONFIG_FLAG in flags:
        report.key(
            (*at, ADMISSION_CONFIG_FLAG),
            f"is a flag that kubespoke manages for gangs from Kubernetes 1.{NATIVE_MINOR} on; "
            "remove it, or write `gang_scheduling: false`",
        )


def _api_server_type(at: FieldPath, cluster: Cluster, report: Report) -> None:
    field, chosen = (*at, "control_plane", "api_server_type"), cluster.control_plane.api_server_type
    size = sizing.size_for(_nodes(cluster))
    if chosen and not control_plane_gib(chosen):
        _unknown_type(field, size.api_server_type, report)
    elif chosen and not sizing.holds(chosen, size.heap_gb):
        report.value(
            field,
            f"has {control_plane_gib(chosen)} GiB, too little for the {size.heap_gb:g} GB heap of "
            f"{dotted(at)} at {cluster.max_nodes} nodes; use {size.api_server_type}",
            cause="too small",
        )


def _etcd_type(at: FieldPath, cluster: Cluster, report: Report) -> None:
    if (chosen := cluster.control_plane.etcd_type) and not control_plane_gib(chosen):
        fitting = sizing.size_for(_nodes(cluster)).etcd_type
        _unknown_type((*at, "control_plane", "etcd_type"), fitting, report)


def _unknown_type(at: FieldPath, fitting: str, report: Report) -> None:
    report.value(
        at,
        "is not an x86-64 Nitro type whose memory kubespoke knows; "
        f"use an Intel or AMD m, r or c type of generation 5 or later, such as {fitting}",
        cause="unknown type",
    )


def _pool_total(at: FieldPath, cluster: Cluster, report: Report) -> None:
    total = sum(pool.max for pool in cluster.pools.values())
    if total > cluster.max_nodes:
        report.value(
            (*at, "max_nodes"),
            f"is less than the {total} nodes that the max of {dotted(at)}.pools adds up to; "
            f"raise it to {total}, or lower a pool's max",
            cause=total,
        )


def _legacy_endpoints(at: FieldPath, cluster: Cluster, report: Report) -> None:
    if (
        not cluster.guard_rails.legacy_endpoints
        and minor_of(cluster.kubernetes) < _ROUTES_BY_SLICES
    ):
        report.value(
            (*at, "guard_rails", "legacy_endpoints"),
            f"would cut Kubernetes {cluster.kubernetes} off from its webhooks, which it finds "
            f"through Endpoints; remove it, or use 1.{_ROUTES_BY_SLICES} or later",
        )


def _cache(at: FieldPath, cluster: Cluster, report: Report) -> None:
    if cluster.cache.enabled is False and cluster.cache.resources:
        message = "leaves nothing to serve `resources`; remove one of the two"
        report.value((*at, "cache", "enabled"), message)


def _groups(at: FieldPath, cluster: Cluster, report: Report) -> None:
    if "system:masters" in cluster.groups:
        report.key((*at, "groups", "system:masters"), "cannot be limited by RBAC; remove it")
