"""Which builds a cluster's hosts run, by its `binaries`."""

from dataclasses import dataclass

from infra.plan.cluster import ClusterPlan
from infra.release import catalog, upstream
from infra.release.catalog import monitor_programs

Program = catalog.PackagedProgram | upstream.UpstreamProgram


@dataclass(frozen=True, kw_only=True)
class ClusterPrograms:
    api: tuple[Program, ...]
    etcd: tuple[Program, ...]
    monitor: tuple[Program, ...]
    node: tuple[Program, ...]
    kubelet: tuple[Program, ...]
    """Those of `node` that follow the version of Kubernetes."""


def programs_of(plan: ClusterPlan) -> ClusterPrograms:
    """nftables is not among them: its project publishes no builds, so it is always Debian's."""
    if plan.binaries == "packaged":
        return ClusterPrograms(
            api=catalog.api_programs(plan.kubernetes),
            etcd=catalog.etcd_programs(),
            monitor=monitor_programs(),
            node=catalog.node_programs(plan.kubernetes),
            kubelet=catalog.kubelet_programs(plan.kubernetes),
        )
    return ClusterPrograms(
        api=upstream.api_programs(plan.kubernetes),
        etcd=upstream.etcd_programs(plan.etcd_version),
        monitor=upstream.monitor_programs(),
        node=upstream.node_programs(plan.kubernetes),
        kubelet=upstream.kubelet_programs(plan.kubernetes),
    )


def upstream_of(plan: ClusterPlan) -> list[upstream.UpstreamProgram]:
    """Those of a cluster's binaries that are official downloads."""
    own = programs_of(plan)
    every = (*own.api, *own.etcd, *own.node, *own.monitor)
    return [each for each in every if isinstance(each, upstream.UpstreamProgram)]
