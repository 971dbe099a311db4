"""A spoke's VPC, its own way out, and its link to the hub."""

from ipaddress import IPv4Network

import pulumi
import pulumi_aws as aws
from pulumi_aws import ec2transitgateway as transit

from hub import HubLink
from infra.aws.component import Component
from infra.aws.vpc import Vpc
from infra.plan.cluster import ClusterPlan, ZonePlan
from infra.plan.pool import PoolPlan, prefix_ranges
from spokes.flows import ways_in

ANYWHERE = "0.0.0.0/0"


class SpokeNetwork(Component):
    def __init__(
        self, name: str, plan: ClusterPlan, hub: HubLink, opts: pulumi.ResourceOptions | None = None
    ) -> None:
        super().__init__("SpokeNetwork", name, opts)
        self._plan = plan
        self._tags = plan.names.tags
        # All else waits for the VPC, so an edit that would replace it stops before any change.
        self.vpc = Vpc(name, plan.vpc_blocks, self._tags, protect=True, opts=self.child())

        self.routes: list[pulumi.Resource] = []
        """What keeps a host connected, beyond its own subnet and rules."""
        self.control_subnet_ids: dict[str, pulumi.Output[str]] = {}
        self.etcd_subnet_ids: dict[str, pulumi.Output[str]] = {}
        self.pool_subnet_ids: dict[str, list[pulumi.Output[str]]] = {}
        self.reservations: dict[str, list[pulumi.Resource]] = {}
        """By pool, the parts of its subnets that are kept for pods."""

        attachment = self._attach_to_hub(name, hub)
        for group in plan.vpn_groups:
            aws.ec2clientvpn.AuthorizationRule(
                f"{name}-vpn-{group}",
                client_vpn_endpoint_id=hub.vpn_endpoint_id,
                target_network_cidr=str(plan.cidr),
                access_group_id=group,
                opts=self.child(),
            )
        nat_gateways = self._nat_gateways(name)
        # Releases come from S3 without passing, or paying for, the NAT gateway.
        s3 = aws.ec2.VpcEndpoint(
            f"{name}-s3",
            vpc_id=self.vpc.vpc_id,
            service_name=f"com.amazonaws.{plan.region}.s3",
            vpc_endpoint_type="Gateway",
            tags=self._tags("s3"),
            opts=self.child(),
        )
        for zone in plan.zones:
            nat = nat_gateways.get(zone.name, nat_gateways[plan.nat_zones[0]])
            routes = self._private_zone(f"{name}-{zone.name}", zone, attachment, nat, s3)
            for pool in plan.pools:
                if pool.zone == zone.name:
                    self._pool_subnets(name, pool, routes)
        self.register_outputs({"vpc_id": self.vpc.vpc_id})

    def _attach_to_hub(self, name: str, hub: HubLink) -> transit.VpcAttachment:
        arrivals = self.vpc.route_table("transit")
        # A zone with no attachment subnet cannot reach the gateway, so every zone has one.
        attachment = self.vpc.attach(
            hub.transit_gateway_id,
            [self.vpc.subnet("transit", z.name, z.transit, arrivals) for z in self._plan.zones],
        )
        self.routes += [
            transit.RouteTableAssociation(
                name,
                transit_gateway_attachment_id=attachment.id,
                transit_gateway_route_table_id=hub.spokes_route_table_id,
                opts=self.child(),
            ),
            transit.RouteTablePropagation(
                name,
                transit_gateway_attachment_id=attachment.id,
                transit_gateway_route_table_id=hub.hub_route_table_id,
                opts=self.child(),
            ),
        ]
        return attachment

    def _nat_gateways(self, name: str) -> dict[str, aws.ec2.NatGateway]:
        internet = aws.ec2.InternetGateway(
            name, vpc_id=self.vpc.vpc_id, tags=self._tags("internet"), opts=self.child()
        )
        public = self.vpc.route_table("public")
        way_out = aws.ec2.Route(
            f"{name}-public-to-internet",
            route_table_id=public.id,
            destination_cidr_block=ANYWHERE,
            gateway_id=internet.id,
            opts=self.child(),
        )
        gateways = {}
        for zone in self._plan.zones:
            if zone.name in self._plan.nat_zones:
                tags = self._tags(f"nat-{zone.name}")
                address = aws.ec2.Eip(
                    f"{name}-{zone.name}", domain="vpc", tags=tags, opts=self.child()
                )
                gateways[zone.name] = aws.ec2.NatGateway(
                    f"{name}-{zone.name}",
                    allocation_id=address.id,
                    subnet_id=self.vpc.subnet("public", zone.name, zone.public, public),
                    tags=tags,
                    opts=self.child(depends_on=[way_out]),
                )
        return gateways

    def _private_zone(
        self,
        name: str,
        zone: ZonePlan,
        attachment: transit.VpcAttachment,
        nat: aws.ec2.NatGateway,
        s3: aws.ec2.VpcEndpoint,
    ) -> aws.ec2.RouteTable:
        routes = self.vpc.route_table(f"private-{zone.name}")
        self.routes += [
            aws.ec2.Route(
                f"{name}-to-{target}",
                route_table_id=routes.id,
                destination_cidr_block=str(cidr),
                transit_gateway_id=attachment.transit_gateway_id,
                opts=self.child(),
            )
            for target, cidr in _behind_gateway(self._plan).items()
        ]
        self.routes += [
            aws.ec2.Route(
                f"{name}-to-internet",
                route_table_id=routes.id,
                destination_cidr_block=ANYWHERE,
                nat_gateway_id=nat.id,
                opts=self.child(),
            ),
            aws.ec2.VpcEndpointRouteTableAssociation(
                f"{name}-to-s3", route_table_id=routes.id, vpc_endpoint_id=s3.id, opts=self.child()
            ),
        ]
        subnet = self.vpc.subnet
        self.control_subnet_ids[zone.name] = subnet("control", zone.name, zone.control, routes)
        self.etcd_subnet_ids[zone.name] = subnet("etcd", zone.name, zone.etcd, routes)
        if self._plan.addons.load_balancer_controller:
            subnet("elb", zone.name, zone.elb, routes, {"kubernetes.io/role/internal-elb": "1"})
        return routes

    def _pool_subnets(self, name: str, pool: PoolPlan, routes: aws.ec2.RouteTable) -> None:
        ids = {
            cidr: self.vpc.subnet(
                f"pool-{pool.name}-{cidr.network_address}", pool.zone, cidr, routes
            )
            for cidr in pool.subnets
        }
        self.pool_subnet_ids[pool.name] = list(ids.values())
        self.reservations[pool.name] = [
            aws.ec2.SubnetCidrReservation(
                f"{name}-{part}",
                subnet_id=subnet_id,
                cidr_block=str(part),
                reservation_type="prefix",
                opts=self.child(),
            )
            for cidr, subnet_id in ids.items()
            for part in prefix_ranges(cidr)
        ]


def _behind_gateway(plan: ClusterPlan) -> dict[str, IPv4Network]:
    # What is sent to another spoke ends in the gateway's blackhole, and does not leave by the NAT.
    # A spoke that fills the whole CIDR has no other, and AWS refuses a second route to its own.
    spokes = {} if plan.spokes_cidr in plan.vpc_blocks else {"spokes": plan.spokes_cidr}
    return ways_in(plan) | spokes
