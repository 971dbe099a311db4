"""Network load balancers."""

from typing import Any

from moto.elbv2.exceptions import DuplicateLoadBalancerName
from moto.elbv2.models import ELBv2Backend, FakeTargetGroup

from sandbox.cloud.ec2.interfaces import place_interfaces
from sandbox.cloud.mending import Original, mend


@mend(ELBv2Backend)
def create_load_balancer(original: Original, elb: Any, **options: Any) -> Any:
    """Its name is unique. A network one has `net/` in its ARN, and an interface in each subnet."""
    if any(other.name == options["name"] for other in elb.load_balancers.values()):
        raise DuplicateLoadBalancerName
    tags = options.pop("tags")
    balancer = original(elb, **options, tags=[])
    if balancer.type == "network":
        del elb.load_balancers[balancer.arn]
        balancer.arn = balancer.arn.replace(":loadbalancer/app/", ":loadbalancer/net/")
        suffix = balancer.arn.rpartition("/")[2]
        balancer.dns_name = f"{balancer.name}-{suffix}.elb.{elb.region_name}.amazonaws.com"
        _place_interfaces(elb.ec2_backend, balancer, balancer.subnets)
        elb.load_balancers[balancer.arn] = balancer
    elb.tagging_service.tag_resource(balancer.arn, tags)
    return balancer


@mend(ELBv2Backend, "set_security_groups")
@mend(ELBv2Backend, "set_subnets")
def move_interfaces(original: Original, elb: Any, arn: str, *args: Any, **options: Any) -> Any:
    """The interfaces follow the balancer's subnets and groups."""
    result = original(elb, arn, *args, **options)
    balancer = elb.load_balancers[arn]
    if balancer.type == "network":
        _place_interfaces(elb.ec2_backend, balancer, balancer.subnets)
    return result


@mend(ELBv2Backend)
def delete_load_balancer(original: Original, elb: Any, arn: str) -> None:
    if balancer := elb.load_balancers.get(arn):
        _place_interfaces(elb.ec2_backend, balancer, [])
    original(elb, arn)


@mend(FakeTargetGroup, "__init__")
def create_target_group(original: Original, group: Any, *args: Any, **options: Any) -> None:
    """A TCP group shows the defaults that decide what becomes of connections."""
    original(group, *args, **options)
    if group.protocol == "TCP":
        group.attributes |= {
            "preserve_client_ip.enabled": "false" if group.target_type == "ip" else "true",
            "deregistration_delay.connection_termination.enabled": "false",
            "target_health_state.unhealthy.connection_termination.enabled": "true",
            "proxy_protocol_v2.enabled": "false",
        }


def _place_interfaces(ec2: Any, balancer: Any, subnets: list[Any]) -> None:
    description = f"ELB {balancer.arn.partition(':loadbalancer/')[2]}"
    place_interfaces(ec2, "network_load_balancer", description, subnets, balancer.security_groups)
