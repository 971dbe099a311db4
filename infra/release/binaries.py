"""Which builds a cluster's hosts run, by its `binaries`."""

from dataclasses import dataclass
from itertools import chain

from infra.plan.cluster import ClusterPlan
from infra.plan.instance_types import Architecture
from infra.plan.pool import PoolPlan
from infra.release import addons, catalog, upstream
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


def binaries_of(plan: ClusterPlan, nodes: Architecture = "amd64") -> ClusterBinaries:
    """With those for nodes of that architecture."""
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
        node=upstream.node_binaries(plan.kubernetes, nodes),
        kubelet=upstream.kubelet_binaries(plan.kubernetes, nodes),
    )


def upstream_of(plan: ClusterPlan) -> list[upstream.UpstreamBinary]:
    """Those of a cluster's binaries that are official downloads."""
    own = binaries_of(plan)
    nodes = (binaries_of(plan, each).node for each in plan.architectures)
    every = chain(own.api, own.etcd, *nodes, own.monitor)
    return [each for each in every if isinstance(each, upstream.UpstreamBinary)]


def tools_of(pool: PoolPlan) -> list[catalog.PackagedBinary]:
    """Their projects publish no builds, so they are always Debian's."""
    stripes = pool.instance_store and (pool.facts is None or pool.facts.disks > 1)
    return [catalog.mdadm(pool.architecture)] if stripes else []


def addons_of(plan: ClusterPlan) -> list[addons.Release]:
    wanted = {
        addons.KUEUE: plan.has_queues,
        addons.METRICS_SERVER: plan.addons.metrics_server,
        addons.NETWORK_POLICIES: plan.addons.enforces_network_policy,
        addons.EBS_CSI: plan.addons.ebs_csi,
        addons.LOAD_BALANCER_CONTROLLER: plan.addons.load_balancer_controller,
        addons.DCGM_EXPORTER: plan.addons.dcgm_exporter,
    }
    return [release for release, is_wanted in wanted.items() if is_wanted]
