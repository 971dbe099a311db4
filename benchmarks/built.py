"""Upstream's binaries as `kubespoke sandbox up --build` makes them, for loopback."""

from dataclasses import replace

from infra.plan.cluster import ClusterPlan
from infra.release import upstream
from infra.release.contents import agent_libraries
from infra.release.downloads import fetch
from sandbox.toolchain import mirror

KUBERNETES = "1.37.3"


def from_built(plan: ClusterPlan, kubernetes: str) -> ClusterPlan:
    """The plan on that version, and on the etcd that `init` writes."""
    etcd = upstream.ETCD_VERSION
    binaries = (
        *upstream.api_binaries(kubernetes),
        *upstream.etcd_binaries(etcd),
        *upstream.monitor_binaries(),
    )
    mirror.publish(binaries, print)
    for wheel in agent_libraries():
        fetch(wheel)
    plan = replace(plan, binaries="upstream", download_mirror=mirror.mirror_url())
    return replace(plan, kubernetes=kubernetes, etcd_version=etcd)
