"""An Auto Scaling group of control-plane hosts, with the NLB's health of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from infra.errors import KubespokeError


@dataclass(frozen=True, kw_only=True)
class Server:
    id: str
    lifecycle: str
    """Auto Scaling's word for it, such as `Pending:Wait` or `InService`."""
    condemned: bool
    """Auto Scaling holds it to be unhealthy, and will replace it."""
    current: bool
    """It was launched from the group's current launch template."""
    target: str
    """The NLB's word for it, such as `initial` or `healthy`."""

    @property
    def in_service(self) -> bool:
        return self.lifecycle == "InService"

    @property
    def ready(self) -> bool:
        return self.in_service and self.target == "healthy"

    @property
    def unready(self) -> bool:
        """Its probes fail. A host that nobody probes is neither ready nor unready."""
        return self.in_service and self.target in ("unhealthy", "unhealthy.draining")

    @property
    def in_transit(self) -> bool:
        return (
            self.condemned
            or self.lifecycle.startswith(("Pending", "Terminating"))
            or self.target in ("initial", "draining")
        )


@dataclass(frozen=True, kw_only=True)
class Group:
    size: int
    servers: tuple[Server, ...]


def describe_group(autoscaling: Any, elbv2: Any, name: str, target_group: str) -> Group:
    """Two calls, whatever the group's size."""
    answer = autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])
    if not answer["AutoScalingGroups"]:
        raise KubespokeError(f"there is no Auto Scaling group {name}; `pulumi up` makes it")
    [group] = answer["AutoScalingGroups"]
    targets = {
        each["Target"]["Id"]: each["TargetHealth"]["State"]
        for arn in group["TargetGroupARNs"]
        if f":targetgroup/{target_group}/" in arn
        for each in elbv2.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]
    }
    servers = (
        Server(
            id=host["InstanceId"],
            lifecycle=host["LifecycleState"],
            condemned=host["HealthStatus"].lower() != "healthy",
            current=launch_template_of(host) == launch_template_of(group),
            target=targets.get(host["InstanceId"], "unused"),
        )
        for host in group["Instances"]
    )
    return Group(size=group["DesiredCapacity"], servers=tuple(servers))


def launch_template_of(described: Mapping[str, Any]) -> tuple[str | None, str | None]:
    """The id and version, of an Auto Scaling group or of one of its instances."""
    mixed = described.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {})
    template = described.get("LaunchTemplate") or mixed.get("LaunchTemplateSpecification", {})
    return template.get("LaunchTemplateId"), template.get("Version")
