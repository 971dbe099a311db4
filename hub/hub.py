"""The hub's VPC, and the transit gateway that joins it to each spoke but no spoke to another."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import pulumi
import pulumi_aws as aws
from pulumi_aws import ec2transitgateway as transit

from hub.vpn import Vpn
from infra.aws.account import Account
from infra.aws.company import obeying
from infra.aws.component import Component
from infra.aws.vpc import Vpc
from infra.plan.hub import HubPlan

VPN_LOG_DAYS = 90


@dataclass(frozen=True, kw_only=True)
class HubLink:
    """What a spoke needs to attach itself. The fields are outputs of the hub's stack."""

    transit_gateway_id: pulumi.Input[str]
    hub_route_table_id: pulumi.Input[str]
    spokes_route_table_id: pulumi.Input[str]
    vpn_endpoint_id: pulumi.Input[str]
    """Empty while the VPN is off."""

    @classmethod
    def from_stack(cls, stack: pulumi.StackReference) -> Self:
        return cls(**{field.name: stack.require_output(field.name) for field in fields(cls)})


class Hub(Component):
    def __init__(
        self, name: str, plan: HubPlan, account: Account, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("Hub", name, pulumi.ResourceOptions.merge(opts, obeying(plan.rules)))
        tags = plan.names.tags
        self.vpc = Vpc(name, [plan.cidr], tags, opts=self.child())
        gateway = transit.TransitGateway(
            name,
            description=f"kubespoke fleet {plan.fleet}",
            default_route_table_association="disable",
            default_route_table_propagation="disable",
            tags=tags("gateway"),
            # AWS refuses to delete it under a cluster too, but only once the VPN has gone.
            opts=self.child(protect=True),
        )
        # Packets from a spoke arrive in these subnets. With no route back to the gateway there,
        # they cannot turn around towards another spoke.
        arrivals = self.vpc.route_table("transit")
        attachment = self.vpc.attach(
            gateway.id,
            [self.vpc.subnet("transit", zone.name, zone.transit, arrivals) for zone in plan.zones],
        )

        table = partial(transit.RouteTable, transit_gateway_id=gateway.id)
        from_hub = table(f"{name}-from-hub", tags=tags("from-hub"), opts=self.child())
        from_spokes = table(f"{name}-from-spokes", tags=tags("from-spokes"), opts=self.child())
        transit.RouteTableAssociation(
            name,
            transit_gateway_attachment_id=attachment.id,
            transit_gateway_route_table_id=from_hub.id,
            opts=self.child(),
        )
        transit.RouteTablePropagation(
            name,
            transit_gateway_attachment_id=attachment.id,
            transit_gateway_route_table_id=from_spokes.id,
            opts=self.child(),
        )
        transit.Route(
            f"{name}-no-spoke-to-spoke",
            transit_gateway_route_table_id=from_spokes.id,
            destination_cidr_block=str(plan.spokes_cidr),
            blackhole=True,
            opts=self.child(),
        )

        access = self.vpc.route_table("access")
        self.access_subnet_ids = {
            zone.name: self.vpc.subnet("access", zone.name, zone.access, access)
            for zone in plan.zones
        }
        # One summary route, so that a new spoke changes nothing here.
        aws.ec2.Route(
            f"{name}-access-to-spokes",
            route_table_id=access.id,
            destination_cidr_block=str(plan.spokes_cidr),
            transit_gateway_id=attachment.transit_gateway_id,
            opts=self.child(),
        )

        self.link = HubLink(
            transit_gateway_id=gateway.id,
            hub_route_table_id=from_hub.id,
            spokes_route_table_id=from_spokes.id,
            vpn_endpoint_id=self._vpn(f"{name}-vpn", plan, account),
        )
        self.outputs: dict[str, pulumi.Input[str]] = {"vpc_id": self.vpc.vpc_id, **vars(self.link)}
        self.register_outputs(self.outputs)

    def _vpn(self, name: str, plan: HubPlan, account: Account) -> pulumi.Input[str]:
        # Kept with the VPN off, which may be just when someone needs to know who connected.
        logs = aws.cloudwatch.LogGroup(
            name,
            name=plan.names.vpn_log_group,
            retention_in_days=VPN_LOG_DAYS,
            tags=plan.names.tags("vpn"),
            opts=self.child(protect=True),
        )
        if not plan.vpn:
            return ""
        return Vpn(
            name,
            plan,
            plan.vpn,
            account,
            vpc_id=self.vpc.vpc_id,
            subnet_ids=self.access_subnet_ids,
            log_group=logs.name,
            opts=self.child(),
        ).endpoint_id
