"""What the hub's VPC and a spoke's have in common."""

from collections.abc import Callable, Mapping, Sequence
from ipaddress import IPv4Network

import pulumi
import pulumi_aws as aws

from infra.aws.component import Component


class Vpc(Component):
    def __init__(
        self,
        name: str,
        blocks: Sequence[IPv4Network],
        tags: Callable[[str], dict[str, str]],
        *,
        protect: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("Vpc", name, opts)
        self._prefix = name
        self._tags = tags
        self.vpc = aws.ec2.Vpc(
            name,
            cidr_block=str(blocks[0]),
            enable_dns_hostnames=True,
            tags=tags("vpc"),
            opts=self.child(protect=protect),
        )
        self.vpc_id = self.vpc.id
        self._further_blocks = {
            block: aws.ec2.VpcIpv4CidrBlockAssociation(
                f"{name}-{block}", vpc_id=self.vpc_id, cidr_block=str(block), opts=self.child()
            )
            for block in blocks[1:]
        }
        # Emptied, so that whatever is launched without a group of its own reaches nothing.
        aws.ec2.DefaultSecurityGroup(
            f"{name}-default", vpc_id=self.vpc_id, tags=tags("default"), opts=self.child()
        )
        self.register_outputs({"vpc_id": self.vpc_id})

    def route_table(self, name: str) -> aws.ec2.RouteTable:
        return aws.ec2.RouteTable(
            f"{self._prefix}-{name}", vpc_id=self.vpc_id, tags=self._tags(name), opts=self.child()
        )

    def subnet(
        self,
        name: str,
        zone: str,
        cidr: IPv4Network,
        routes: aws.ec2.RouteTable,
        tags: Mapping[str, str] = {},
    ) -> pulumi.Output[str]:
        """The subnet's id. Whatever uses it also depends on the subnet's link to its routes."""
        name = f"{name}-{zone}"
        blocks = [each for block, each in self._further_blocks.items() if cidr.subnet_of(block)]
        subnet = aws.ec2.Subnet(
            f"{self._prefix}-{name}",
            vpc_id=self.vpc_id,
            availability_zone=zone,
            cidr_block=str(cidr),
            tags={**self._tags(name), **tags},
            opts=self.child(depends_on=blocks),
        )
        association = aws.ec2.RouteTableAssociation(
            f"{self._prefix}-{name}",
            subnet_id=subnet.id,
            route_table_id=routes.id,
            opts=self.child(),
        )
        return pulumi.Output.all(subnet.id, association.urn).apply(lambda both: str(both[0]))

    def attach(
        self, gateway_id: pulumi.Input[str], subnet_ids: Sequence[pulumi.Input[str]]
    ) -> aws.ec2transitgateway.VpcAttachment:
        return aws.ec2transitgateway.VpcAttachment(
            self._prefix,
            transit_gateway_id=gateway_id,
            vpc_id=self.vpc_id,
            subnet_ids=subnet_ids,
            # Either default would let the spokes reach each other.
            transit_gateway_default_route_table_association=False,
            transit_gateway_default_route_table_propagation=False,
            tags=self._tags("attachment"),
            opts=self.child(),
        )
