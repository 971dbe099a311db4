"""The parts of a control plane, put together."""

from collections.abc import Mapping

import pulumi

from control_plane.adoption import adopting
from control_plane.api.group import ApiGroup
from control_plane.balancer import Balancer
from control_plane.cache import CacheGroup
from control_plane.etcd.store import EtcdStore
from control_plane.monitor.alarms import ZoneAlarms
from control_plane.monitor.host import Monitor
from control_plane.release import Release
from control_plane.site import Site
from infra.aws.account import Account
from infra.aws.component import Component
from infra.plan.cluster import ClusterPlan
from infra.plan.spec import HostSpec
from infra.release.prepare import Objects


class ControlPlane(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        site: Site,
        account: Account,
        nodes: tuple[Mapping[str, HostSpec], Objects],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        """`nodes` are the pools' specs and what those need, which share the release."""
        opts = pulumi.ResourceOptions.merge(opts, adopting(name, plan, account))
        super().__init__("ControlPlane", name, opts)
        release = self.release = Release(name, plan, account, nodes, self.child())
        for etcd in (plan.etcd, plan.events_etcd):
            EtcdStore(f"{name}-{etcd.name}", plan, etcd, site, release, self.child())
        balancer = Balancer(f"{name}-api", plan, site, self.child())
        self.address = balancer.dns_name
        group = ApiGroup(f"{name}-api", plan, site, release, balancer, self.child())
        if plan.cache:
            CacheGroup(f"{name}-cache", plan, site, release, balancer, self.child())
        monitor = Monitor(f"{name}-monitor", plan, site, release, balancer, self.child())
        ZoneAlarms(name, plan, balancer, monitor.outputs["alerts_topic"], self.child())

        self.outputs: dict[str, pulumi.Input[str]] = {
            "api_url": pulumi.Output.concat("https://", balancer.dns_name),
            "api_group": group.name,
            "bucket": release.bucket_name,
            **monitor.outputs,
        }
        self.register_outputs(self.outputs)
