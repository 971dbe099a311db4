"""What the account knows of a Client VPN endpoint."""

from dataclasses import dataclass, field
from ipaddress import IPv4Network
from typing import Any

from moto.ec2.exceptions import EC2ClientError

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.ec2.interfaces import place_interfaces, require_groups
from sandbox.cloud.ec2.ranges import vpc_ranges

Row = dict[str, Any]


@dataclass(kw_only=True)
class Endpoint:
    ec2: Any
    id: str
    clients: IPv4Network
    settings: Row
    """Under the names that DescribeClientVpnEndpoints gives them."""
    vpc_id: str | None = None
    group_ids: list[str] = field(default_factory=list)
    subnets: dict[str, Any] = field(default_factory=dict)
    """By the id of their association."""
    routes: dict[tuple[IPv4Network, str], Row] = field(default_factory=dict)
    """By destination and subnet."""
    rules: dict[tuple[IPv4Network, str], Row] = field(default_factory=dict)
    """By destination and group, which is empty for a rule that admits everyone."""
    revocations: str | None = None

    @property
    def status(self) -> Row:
        return {"Code": "available" if self.subnets else "pending-associate"}

    @property
    def certificates(self) -> set[str]:
        methods = (
            each.get("MutualAuthentication") for each in self.settings["AuthenticationOptions"]
        )
        roots = {method["ClientRootCertificateChain"] for method in methods if method}
        return roots | {self.settings["ServerCertificateArn"]}

    def join(self, vpc_id: str, group_ids: list[str] | None) -> None:
        """Puts the endpoint in a VPC, with these groups or else the VPC's default one."""
        if self.subnets and vpc_id != self.vpc_id:
            raise invalid(f"{self.id} has target networks in {self.vpc_id}, not in {vpc_id}")
        for block in vpc_ranges(self.ec2.get_vpc(vpc_id)):
            if block.overlaps(self.clients):
                message = f"The client range {self.clients} overlaps {block} of {vpc_id}"
                raise EC2ClientError("InvalidClientVpnSubnetId.OverlappingCidr", message)
        require_groups(self.ec2, vpc_id, group_ids or ())
        self.vpc_id = vpc_id
        self.group_ids = group_ids or [self.ec2.get_default_security_group(vpc_id).id]
        self.place_interfaces()

    def place_interfaces(self) -> None:
        description = f"ClientVPN Endpoint resource, EndpointID: {self.id}"
        place_interfaces(self.ec2, "interface", description, self.subnets.values(), self.group_ids)


def endpoints(ec2: Any) -> dict[str, Endpoint]:
    held: dict[str, Endpoint] = vars(ec2).setdefault("client_vpn_endpoints", {})
    return held


def find_endpoint(call: Any, endpoint_id: str | None = None) -> Endpoint:
    """By default, the one that the call names."""
    endpoint_id = endpoint_id or call.params["ClientVpnEndpointId"]
    if endpoint_id not in endpoints(call.ec2_backend):
        message = f"Endpoint {endpoint_id} does not exist"
        raise EC2ClientError("InvalidClientVpnEndpointId.NotFound", message)
    return endpoints(call.ec2_backend)[endpoint_id]
