"""Writes a digest of each role's spec, so that a review shows which hosts a change rolls."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from control_plane.specs import render_specs
from infra.fleet import load_fleet
from infra.plan.cache import CachePlan
from infra.plan.cluster import plan_cluster
from infra.plan.spec import References
from infra.release.support import SUPPORTED
from infra.release.upstream import ETCD_VERSION
from infra.release.user_data import render_user_data
from spokes.node_spec import node_specs

ROOT = Path(__file__).parent.parent
LISTING = ROOT / "tests/unit/golden/spec-digests.txt"

_ACCOUNT = "012345678901"
_HOSTS = ("etcd-0", "events-etcd-0", "api", "monitor", "cache", "pool-work")


def lines() -> Iterator[str]:
    yield "# Hosts whose line changes are replaced. `make format` writes this file."
    cache = CachePlan(replicas=2, instance_type="m7i.large", resources={"nodes": None})
    packaged = replace(plan_cluster(load_fleet(ROOT / "fleet.yaml"), "alpha"), cache=cache)
    upstream = replace(
        packaged,
        binaries="upstream",
        kubernetes=SUPPORTED[-1],
        etcd_version=ETCD_VERSION,
        gang_scheduling=True,
    )
    for plan in (packaged, upstream):
        specs = render_specs(plan, _ACCOUNT)[0] | node_specs(plan, _ACCOUNT)[0]
        yield from (f"{plan.binaries} {host} {specs[host].sha256[:16]}" for host in _HOSTS)
    # etcd's hosts ignore their user data. All others are replaced when it changes.
    script = render_user_data(References(region="", bucket="", spec="", spec_sha256=""))
    yield f"any user-data {hashlib.sha256(script.encode()).hexdigest()[:16]}"


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in lines()))
