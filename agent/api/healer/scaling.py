"""The API hosts' Auto Scaling group: its state, and the calls that carry out a verdict."""

from dataclasses import dataclass
from typing import Any

from infra.protocol.api_host import Verdict
from infra.protocol.host_group import Group, describe_group


@dataclass(frozen=True, kw_only=True)
class Scaling:
    autoscaling: Any
    elbv2: Any
    group: str
    hook: str
    target_group: str

    def describe(self) -> Group:
        return describe_group(self.autoscaling, self.elbv2, self.group, self.target_group)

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
