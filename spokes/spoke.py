"""One cluster."""

import pulumi

from control_plane import ControlPlane, Site
from hub import HubLink
from infra.aws.account import Account
from infra.aws.component import Component
from infra.plan.cluster import ClusterPlan
from spokes.firewall import Firewall
from spokes.network import SpokeNetwork
from spokes.node_spec import node_specs
from spokes.nodes import Nodes, root_devices
from spokes.pod_roles import PodRoles


class Spoke(Component):
    """Call `kubespoke.guards.guard_stack` first, before any resource is registered."""

    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        hub: HubLink,
        account: Account,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        devices = root_devices(plan, account)
        super().__init__("Spoke", name, opts)
        network = SpokeNetwork(name, plan, hub, self.child())
        vpc = network.vpc.vpc
        firewall = Firewall(name, plan, vpc.id, self.child())
        site = Site(
            vpc_id=vpc.id,
            control_subnet_ids=network.control_subnet_ids,
            etcd_subnet_ids=network.etcd_subnet_ids,
            security_groups=firewall.groups,
            routes=network.routes,
            root_device=devices[plan.image],
        )
        control_plane = ControlPlane(
            name, plan, site, account, node_specs(plan, account.id), self.child(depends_on=[vpc])
        )
        if plan.pools:
            Nodes(name, plan, network, site, control_plane, devices, self.child(depends_on=[vpc]))
        self.outputs: dict[str, pulumi.Input[str]] = {"vpc_id": vpc.id, **control_plane.outputs}
        if plan.pod_roles:
            prepared = control_plane.outputs["api_group"]
            self.outputs |= PodRoles(name, plan, account, prepared, self.child()).outputs
        self.register_outputs(self.outputs)
