"""The group, as Auto Scaling and the balancer have it."""

from dataclasses import dataclass
from typing import Any

from agent.api.healer.decision import Verdict
from agent.api.healer.view import Group, Server
from infra.errors import KubespokeError


@dataclass(frozen=True, kw_only=True)
class Scaling:
    autoscaling: Any
    balancing: Any
    group: str
    hook: str
    target_group: str

    def describe(self) -> Group:
        """Two calls, whatever the group's size."""
        answer = self.autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[self.group])
        if not answer["AutoScalingGroups"]:
            raise KubespokeError(f"there is no group {self.group}; `pulumi up` makes it")
        [group] = answer["AutoScalingGroups"]
        targets = {
            each["Target"]["Id"]: each["TargetHealth"]["State"]
            for arn in group["TargetGroupARNs"]
            if f":targetgroup/{self.target_group}/" in arn
            for each in self.balancing.describe_target_health(TargetGroupArn=arn)[
                "TargetHealthDescriptions"
            ]
        }
        servers = (
            Server(
                id=host["InstanceId"],
                lifecycle=host["LifecycleState"],
                condemned=host["HealthStatus"].lower() != "healthy",
                current=_template(host) == _template(group),
                target=targets.get(host["InstanceId"], "unused"),
            )
            for host in group["Instances"]
        )
        return Group(size=group["DesiredCapacity"], servers=tuple(servers))

    def carry_out(self, verdict: Verdict) -> None:
        launch = {
            "AutoScalingGroupName": self.group,
            "LifecycleHookName": self.hook,
            "InstanceId": verdict.host,
        }
        match verdict.state:
            case "admitting":
                self.autoscaling.complete_lifecycle_action(
                    **launch, LifecycleActionResult="CONTINUE"
                )
            case "extending":
                self.autoscaling.record_lifecycle_action_heartbeat(**launch)
            case "replacing":
                self.autoscaling.set_instance_health(
                    InstanceId=verdict.host,
                    HealthStatus="Unhealthy",
                    ShouldRespectGracePeriod=False,
                )


def _template(described: dict[str, Any]) -> tuple[str | None, str | None]:
    template = described.get("LaunchTemplate", {})
    return template.get("LaunchTemplateId"), template.get("Version")
