"""The rules between a pool's keys, and against the facts of its instance type."""

from collections.abc import Iterator

from infra.fleet.filesystems import parse_filesystem
from infra.fleet.model import Cluster
from infra.fleet.pools import Pool
from infra.fleet.report import FieldPath, Report
from infra.fleet.section import where_readable
from infra.plan.pool import misfits, plan_pool


def check_pool(at: FieldPath, pool: Pool, cluster: Cluster, report: Report) -> None:
    for rule in (_bounds, _market, _autoscale, _facts, _arm64, _mounts):
        with where_readable():
            for key, message in rule(pool, cluster):
                report.value((*at, *key), message)


_Problems = Iterator[tuple[FieldPath, str]]


def _bounds(pool: Pool, _: Cluster) -> _Problems:
    if pool.min > pool.max:
        yield ("min",), f"is above max ({pool.max}); lower it"
    if pool.spares and pool.spares >= pool.max:
        yield ("spares",), f"leaves no node of max ({pool.max}) for jobs; lower it, or raise max"
    if pool.min and pool.capacity_block:
        yield (
            ("min",),
            "would launch nodes outside the Capacity Block's dates; remove it, and the pool "
            "fills when the Block starts",
        )


def _market(pool: Pool, _: Cluster) -> _Problems:
    for key in ("capacity_reservation", "capacity_block"):
        if pool.spot and getattr(pool, key):
            yield ("spot",), f"cannot use a {key}; keep one"
    if pool.capacity_block and pool.capacity_reservation:
        yield ("capacity_reservation",), "cannot stand beside a capacity_block; keep one"
    if pool.capacity_block and pool.placement_group:
        yield (
            ("placement_group",),
            "is not for a Capacity Block, which AWS places itself; remove it",
        )


def _autoscale(pool: Pool, _: Cluster) -> _Problems:
    if pool.autoscale and pool.capacity_block:
        yield ("autoscale",), "is not for a Capacity Block, which fills by itself; remove it"


def _facts(pool: Pool, _: Cluster) -> _Problems:
    plan = plan_pool("", pool, "")
    for key, fault, fix in misfits(plan, plan.facts) if plan.facts else ():
        subject = "" if key == "instance_type" else f"does not suit {pool.instance_type}, which "
        yield (key,), f"{subject}{fault}; {fix}"


def _arm64(pool: Pool, cluster: Cluster) -> _Problems:
    if plan_pool("", pool, "").architecture != "arm64":
        return
    if pool.image in (None, cluster.image):
        yield (
            ("instance_type",),
            "is arm64, and the cluster's image is for x86-64; give the pool an arm64 `image`",
        )
    if cluster.binaries == "packaged":
        yield (
            ("instance_type",),
            "is arm64, which has no build for `binaries: packaged`; write `binaries: upstream`",
        )


def _mounts(pool: Pool, _: Cluster) -> _Problems:
    for path, typed in pool.mounts.items():
        if (region := parse_filesystem(typed).region) not in (None, pool.zone[:-1]):
            yield ("mounts", path), f"is in {region}; name a filesystem in {pool.zone[:-1]}"
