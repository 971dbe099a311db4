"""One cluster: its VPC, firewall, control plane and pools."""

import os
import re
from weakref import WeakKeyDictionary

import pulumi

from control_plane import ControlPlane, Site
from hub import HubLink
from infra.aws.account import Account
from infra.aws.company import obeying
from infra.aws.component import Component
from infra.aws.deployed import Deployed
from infra.errors import BadInputError, KubespokeError
from infra.fleet import load_fleet
from infra.fleet.file import FLEET_VARIABLE
from infra.fleet.identities import require_account
from infra.plan.cluster import ClusterPlan, plan_cluster
from spokes.firewall import Firewall
from spokes.guards import guard_cluster
from spokes.network import SpokeNetwork
from spokes.node_spec import node_specs
from spokes.nodes import LookedUp, Nodes
from spokes.oidc_distribution import OidcDistribution, needs_distribution
from spokes.pod_roles import PodRoles

_SUBNET_TYPES = ("aws:ec2/subnet:Subnet", "aws:ec2/routeTableAssociation:RouteTableAssociation")
_PASSED = WeakKeyDictionary[pulumi.Resource, list[tuple[str, ClusterPlan]]]()
"""What the guards have let through in each run of a program, by that run's root resource."""


class Spoke(Component):
    """Before it registers anything, it refuses an edit that would harm the running cluster."""

    def __init__(
        self,
        name: str,
        plan: ClusterPlan,
        hub: HubLink,
        account: Account,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        self.guard(name, plan, account)
        found, private = LookedUp.of(plan, account), needs_distribution(plan, account)
        super().__init__(
            "Spoke", name, obeying(plan.rules).merge(_subnet_aliases(name)).merge(opts)
        )
        distribution = OidcDistribution(name, plan, account.id, self.child()) if private else None
        network = SpokeNetwork(name, plan, hub, self.child())
        vpc = network.vpc.vpc
        firewall = Firewall(name, plan, vpc.id, self.child())
        site = Site(
            vpc_id=vpc.id,
            control_subnet_ids=network.control_subnet_ids,
            etcd_subnet_ids=network.etcd_subnet_ids,
            security_groups=firewall.groups,
            routes=network.routes,
            root_device=found.root_devices[plan.image],
            oidc_host=distribution.host if distribution else None,
        )
        control_plane = ControlPlane(
            name, plan, site, account, node_specs(plan, account.id), self.child(depends_on=[vpc])
        )
        if plan.pools:
            Nodes(name, plan, network, site, control_plane, found, self.child(depends_on=[vpc]))
        self.outputs: dict[str, pulumi.Input[str]] = {"vpc_id": vpc.id, **control_plane.outputs}
        if plan.pools:
            self.outputs["lustre_security_group"] = firewall.groups["lustre"].id
            self.outputs |= {f"subnet_{zone}": id_ for zone, id_ in site.control_subnet_ids.items()}
        if plan.pod_roles:
            prepared = control_plane.outputs["api_group"]
            self.outputs |= PodRoles(
                name, plan, account, prepared, distribution, self.child()
            ).outputs
        self.register_outputs(self.outputs)

    @staticmethod
    def guard(name: str, plan: ClusterPlan, account: Account) -> None:
        """Runs the guards ahead of the Spoke, so that a refusal precedes other resources too."""
        run = pulumi.runtime.get_root_resource()
        passed = _PASSED.setdefault(run, []) if run else []
        if (name, plan) in passed:
            return
        try:
            _require_named_fleet(plan)
            require_account(plan.account, account.id)
            guard_cluster(name, plan, account, Deployed.read(), pulumi.get_project())
        except KubespokeError as error:
            raise pulumi.RunError(str(error)) from None
        passed.append((name, plan))


def _require_named_fleet(plan: ClusterPlan) -> None:
    """`rollout` and `etcd replace` name the file that they deploy in this variable."""
    if file := os.environ.get(FLEET_VARIABLE):
        fleet = load_fleet(file)
        if plan.name not in fleet.clusters or plan != plan_cluster(fleet, plan.name):
            raise BadInputError(
                f"{FLEET_VARIABLE} names {file}, but the program plans {plan.name} differently; "
                "unset it, or have the program call `load_fleet()` whenever it is set"
            )


def _subnet_aliases(spoke: str) -> pulumi.ResourceOptions:
    """Hands a pool's subnets on to the pool that takes its CIDR, as after a rename.

    A subnet's URN holds its pool's name. Without an alias Pulumi would create the new subnet before
    it deletes the old one, and AWS refuses the overlap.
    """

    def place(name: str) -> str | None:
        """The address and zone with which the name ends."""
        found = re.fullmatch(rf"{re.escape(spoke)}-pool-[^.]+-([0-9]+\..+)", name)
        return found[1] if found else None

    deployed = Deployed.read()
    old = {
        (kind, place(name)): name for kind in _SUBNET_TYPES for name in deployed.of(f":Vpc${kind}")
    }

    def alias(new: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        was = old.get((new.type_, at)) if (at := place(new.name)) else None
        if was in (None, new.name):
            return None
        aliased = pulumi.ResourceOptions(aliases=[pulumi.Alias(name=was)])
        return pulumi.ResourceTransformationResult(new.props, new.opts.merge(aliased))

    return pulumi.ResourceOptions(transformations=[alias])
