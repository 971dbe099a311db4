"""A running control plane: one host of each kind, and the ways to ask it."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.kubernetes import ApiError, ClusterApi, cluster_api
from benchmarks.loadtest.account import loopback_account
from benchmarks.loadtest.cluster import (
    ADMIN,
    Cluster,
    apply_addons,
    url_of,
)
from benchmarks.loadtest.concurrency import beside, client_tls
from benchmarks.loadtest.machine import Machine
from benchmarks.loadtest.plans import has_events_etcd
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import HostSpec
from sandbox.waiting import until


@dataclass(frozen=True, kw_only=True)
class Plane:
    cluster: Cluster
    etcd: Machine
    api: Machine
    admin: ClusterApi
    """Exempt from the API server's queues, so nothing is timed through it."""

    def tls(self, user: str, *groups: str) -> ssl.SSLContext:
        return client_tls(self.cluster.certificate(user, *groups))

    def client(self, user: str, *groups: str) -> AbstractAsyncContextManager[ClusterApi]:
        return cluster_api(url_of(self.api), self.tls(user, *groups), user)

    async def start_controllers(self, *flags: str) -> None:
        self.api.start("kube-controller-manager", *flags)
        await self.await_object("/api/v1/namespaces/default/serviceaccounts/default")

    async def start_scheduler(self) -> None:
        self.api.start("kube-scheduler")
        leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
        await self.await_object(f"{leases}/kube-scheduler")

    async def await_object(self, path: str) -> None:
        async def exists() -> bool:
            try:
                return bool(await self.admin.raw("GET", path))
            except ApiError:
                return False

        await until(path, exists, 120)


@asynccontextmanager
async def control_plane(
    plan: ClusterPlan,
    scratch: Path,
    *,
    change: Callable[[HostSpec], HostSpec] = lambda spec: spec,
    addons: bool = True,
) -> AsyncIterator[Plane]:
    """Its etcd and API server run. The block fails if any of its processes ends."""
    with (
        TemporaryDirectory(dir=scratch) as directory,
        loopback_account() as account,
        closing(Cluster(account, Path(directory), plan)) as cluster,
    ):
        cluster.specs = {name: change(spec) for name, spec in cluster.specs.items()}
        events = ["events-etcd-0"] if has_events_etcd(cluster.specs) else []
        etcd, *_ = cluster.boot_etcd("etcd-0", *events)
        api = cluster.machine("api")
        api.boot_api()
        if addons:
            apply_addons(cluster, api, cluster.plan)
        tls = client_tls(cluster.certificate(*ADMIN))
        async with (
            cluster_api(url_of(api), tls, "bench") as admin,
            beside(_monitor_processes(cluster)),
        ):
            yield Plane(cluster=cluster, etcd=etcd, api=api, admin=admin)


async def _monitor_processes(cluster: Cluster) -> None:
    """Without its controller manager, for one, no node could be seen to fail."""
    while True:
        for machine in cluster.machines:
            for name in machine.processes:
                machine.check(name)
        await asyncio.sleep(1)
