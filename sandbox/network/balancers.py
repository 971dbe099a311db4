"""Load balancers, as the account describes them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mypy_boto3_ec2 import EC2Client
    from mypy_boto3_elbv2 import ElasticLoadBalancingv2Client
    from mypy_boto3_elbv2.type_defs import ActionOutputTypeDef

    from sandbox.hosts.instances import Instance

_CROSS_ZONE = {"Key": "load_balancing.cross_zone.enabled", "Value": "true"}
NOT_CARRIED = ("Elb.RegistrationInProgress", "Target.DeregistrationInProgress")


@dataclass(frozen=True, kw_only=True)
class Probe:
    protocol: str
    port: int | None
    """None for the port that takes the traffic."""
    path: str
    matcher: str
    interval: int
    timeout: int
    healthy_threshold: int
    unhealthy_threshold: int


@dataclass(frozen=True, kw_only=True, order=True)
class Target:
    id: str
    address: str
    port: int
    zone: str


@dataclass(frozen=True, kw_only=True)
class Listener:
    port: int
    target_group: str
    probe: Probe
    targets: frozenset[Target]
    deregistration_delay: int
    cuts_unhealthy: bool
    cuts_drained: bool
    preserves_client: bool = False


@dataclass(frozen=True, kw_only=True)
class Balancer:
    name: str
    dns_name: str
    addresses: dict[str, str]
    """By zone."""
    listeners: tuple[Listener, ...]
    public: bool = False
    """Then its name has addresses on the internet, to which nothing leads here."""

    def by_zone(self) -> Iterator["Balancer"]:
        """Without cross-zone balancing, each zone's node knows only that zone's targets."""
        for zone, address in self.addresses.items():
            own = (
                replace(each, targets=frozenset(t for t in each.targets if t.zone in (zone, "")))
                for each in self.listeners
            )
            yield replace(
                self, name=f"{self.name}-{zone}", addresses={zone: address}, listeners=tuple(own)
            )


def read_balancers(
    elb: "ElasticLoadBalancingv2Client", ec2: "EC2Client", running: Mapping[str, "Instance"]
) -> Iterator[Balancer]:
    for page in elb.get_paginator("describe_load_balancers").paginate():
        for balancer in page["LoadBalancers"]:
            arn = balancer["LoadBalancerArn"]
            path = arn.partition(":loadbalancer/")[2]
            interfaces = ec2.describe_network_interfaces(
                Filters=[{"Name": "description", "Values": [f"ELB {path}"]}]
            )["NetworkInterfaces"]
            if interfaces:
                whole = Balancer(
                    public=balancer["Scheme"] == "internet-facing",
                    name="-".join(path.split("/")[1:]),
                    dns_name=balancer["DNSName"],
                    addresses={i["AvailabilityZone"]: i["PrivateIpAddress"] for i in interfaces},
                    listeners=tuple(
                        _read_listener(elb, listener["Port"], group, running)
                        for listener in elb.describe_listeners(LoadBalancerArn=arn)["Listeners"]
                        for group in _forwarded_to(listener["DefaultActions"])[:1]
                    ),
                )
                attributes = elb.describe_load_balancer_attributes(LoadBalancerArn=arn)
                yield from [whole] if _CROSS_ZONE in attributes["Attributes"] else whole.by_zone()


def _forwarded_to(actions: "list[ActionOutputTypeDef]") -> list[str]:
    return [
        arn
        for action in actions
        for holder in (action, *action.get("ForwardConfig", {}).get("TargetGroups", []))
        if (arn := holder.get("TargetGroupArn"))
    ]


def _read_listener(
    elb: "ElasticLoadBalancingv2Client", port: int, arn: str, running: Mapping[str, "Instance"]
) -> Listener:
    (group,) = elb.describe_target_groups(TargetGroupArns=[arn])["TargetGroups"]
    attributes = {
        attribute["Key"]: attribute["Value"]
        for attribute in elb.describe_target_group_attributes(TargetGroupArn=arn)["Attributes"]
    }
    targets = set()
    for health in elb.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]:
        name, target_port = health["Target"]["Id"], health["Target"].get("Port", group["Port"])
        if health["TargetHealth"].get("Reason") in NOT_CARRIED:
            continue
        if group.get("TargetType") == "ip":
            targets.add(Target(id=name, address=name, port=target_port, zone=""))
        elif host := running.get(name):
            targets.add(Target(id=name, address=host.address, port=target_port, zone=host.zone))
    probe_port = group.get("HealthCheckPort", "traffic-port")
    cuts = attributes.get("target_health_state.unhealthy.connection_termination.enabled")
    return Listener(
        port=port,
        target_group=arn,
        targets=frozenset(targets),
        deregistration_delay=int(attributes.get("deregistration_delay.timeout_seconds", 300)),
        preserves_client=attributes.get("preserve_client_ip.enabled") == "true",
        cuts_unhealthy=cuts != "false",
        cuts_drained=attributes.get("deregistration_delay.connection_termination.enabled")
        == "true",
        probe=Probe(
            protocol=group.get("HealthCheckProtocol", "TCP"),
            port=int(probe_port) if probe_port.isdecimal() else None,
            path=group.get("HealthCheckPath", "/"),
            matcher=group.get("Matcher", {}).get("HttpCode", "200-399"),
            interval=group.get("HealthCheckIntervalSeconds", 30),
            timeout=group.get("HealthCheckTimeoutSeconds", 10),
            healthy_threshold=group.get("HealthyThresholdCount", 5),
            unhealthy_threshold=group.get("UnhealthyThresholdCount", 2),
        ),
    )
