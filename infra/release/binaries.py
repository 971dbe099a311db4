"""Which builds a cluster's hosts run, by its `binaries`."""

from dataclasses import dataclass

from infra.plan.cluster import ClusterPlan
from infra.release import catalog, upstream
from infra.release.catalog import monitor_binaries

Binary = catalog.PackagedBinary | upstream.UpstreamBinary


@dataclass(frozen=True, kw_only=True)
class ClusterBinaries:
    api: tuple[Binary, ...]
    etcd: tuple[Binary, ...]
    monitor: tuple[Binary, ...]
    node: tuple[Binary, ...]
    kubelet: tuple[Binary, ...]
    """Those of `node` that follow the version of Kubernetes."""


def binaries_of(plan: ClusterPlan) -> ClusterBinaries:
    """nftables is not among them: its project publishes no builds, so it is always Debian's."""
    if plan.binaries == "packaged":
        return ClusterBinaries(
            api=catalog.api_binaries(plan.kubernetes),
            etcd=catalog.etcd_binaries(),
            monitor=monitor_binaries(),
            node=catalog.node_binaries(plan.kubernetes),
            kubelet=catalog.kubelet_binaries(plan.kubernetes),
        )
    return ClusterBinaries(
        api=upstream.api_binaries(plan.kubernetes),
        etcd=upstream.etcd_binaries(plan.etcd_version),
        monitor=upstream.monitor_binaries(),
        node=upstream.node_binaries(plan.kubernetes),
        kubelet=upstream.kubelet_binaries(plan.kubernetes),
    )


def upstream_of(plan: ClusterPlan) -> list[upstream.UpstreamBinary]:
    """Those of a cluster's binaries that are official downloads."""
    own = binaries_of(plan)
    every = (*own.api, *own.etcd, *own.node, *own.monitor)
    return [each for each in every if isinstance(each, upstream.UpstreamBinary)]
