"""The parts of a control plane, put together."""

import pulumi

from control_plane.api_group import ApiGroup
from control_plane.balancer import Balancer
from control_plane.etcd import EtcdStore
from control_plane.release import Release
from control_plane.site import Site
from infra.aws.account import Account
from infra.aws.component import Component
from infra.plan.cluster import ClusterPlan


class ControlPlane(Component):
    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        site: Site,
        account: Account,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("ControlPlane", name, opts)
        release = Release(name, plan, account, self.child())
        for store in (plan.etcd, plan.events_etcd):
            EtcdStore(f"{name}-{store.name}", plan, store, site, release, self.child())
        balancer = Balancer(f"{name}-api", plan, site, self.child())
        group = ApiGroup(f"{name}-api", plan, site, release, balancer, self.child())

        self.outputs: dict[str, pulumi.Input[str]] = {
            "api_url": pulumi.Output.concat("https://", balancer.dns_name),
            "api_group": group.name,
            "bucket": release.bucket_name,
        }
        self.register_outputs(self.outputs)
