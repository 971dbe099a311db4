"""The calls about a group's instances."""

import time
from typing import Any

from moto.autoscaling.exceptions import ValidationError
from moto.autoscaling.models import AutoScalingBackend, FakeAutoScalingGroup
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult, EmptyResult

from sandbox.cloud.autoscaling.groups import show_activity
from sandbox.cloud.autoscaling.member import Member
from sandbox.cloud.mending import Original, mend


@mend(FakeAutoScalingGroup)
def instances(_: Original, record: Any) -> list[dict[str, Any]]:
    return [
        {
            "InstanceId": member.id,
            "InstanceType": record.scaler.type_of(member.id),
            "AutoScalingGroupName": record.name,
            "AvailabilityZone": member.zone,
            "LifecycleState": member.state,
            "HealthStatus": "Unhealthy" if member.fault else "Healthy",
            "ProtectedFromScaleIn": member.protected,
            "LaunchTemplate": {
                "LaunchTemplateId": member.template.id,
                "LaunchTemplateName": member.template.name,
                "Version": member.template.version,
            },
        }
        for member in record.scaler.group.members
    ]


@mend(AutoScalingBackend)
def describe_auto_scaling_instances(_: Original, backend: Any, instance_ids: list[str]) -> Any:
    """This call, unlike DescribeAutoScalingGroups, gives the health in capitals."""
    return [
        shown | {"HealthStatus": shown["HealthStatus"].upper()}
        for record in backend.autoscaling_groups.values()
        for shown in record.instances
        if not instance_ids or shown["InstanceId"] in instance_ids
    ]


@mend(AutoScalingResponse)
def set_instance_health(_: Original, call: Any) -> Any:
    record, member = _find(call.autoscaling_backend, call.params["InstanceId"])
    if (status := call.params["HealthStatus"]) not in ("Healthy", "Unhealthy"):
        raise ValidationError("Valid instance health states are: [Healthy, Unhealthy]")
    grace = record.health_check_grace_period
    spared = grace and not member.has_served(grace, time.time())
    if status == "Healthy":
        member.fault = None
    elif not (spared and call.params.get("ShouldRespectGracePeriod", True)):
        member.fault = "a user health-check"
    return EmptyResult()


@mend(AutoScalingResponse)
def terminate_instance_in_auto_scaling_group(_: Original, call: Any) -> Any:
    record, member = _find(call.autoscaling_backend, call.params["InstanceId"])
    if call.params["ShouldDecrementDesiredCapacity"]:
        if record.desired_capacity <= record.min_size:
            raise ValidationError("Terminating without replacement would violate the min size")
        record.desired_capacity -= 1
    cause = f"instance {member.id} was taken out of service in response to a user request"
    member.leave(time.time(), cause)
    return ActionResult({"Activity": show_activity(record, member.activities[-1])})


@mend(AutoScalingResponse)
def set_instance_protection(_: Original, call: Any) -> Any:
    for record in call.autoscaling_backend.describe_auto_scaling_groups(
        [call.params["AutoScalingGroupName"]]
    ):
        for member in record.scaler.group.members:
            if member.id in call.params["InstanceIds"]:
                member.protected = call.params["ProtectedFromScaleIn"]
    return EmptyResult()


@mend(AutoScalingResponse, "attach_instances")
@mend(AutoScalingResponse, "detach_instances")
@mend(AutoScalingResponse, "enter_standby")
@mend(AutoScalingResponse, "exit_standby")
def refuse(_: Original, call: Any) -> Any:
    """moto's own versions would answer, and leave the group as it was."""
    raise NotImplementedError(call._get_action())


def _find(backend: Any, id_: str) -> tuple[Any, Member]:
    for record in backend.autoscaling_groups.values():
        for member in record.scaler.group.staying:
            if member.id == id_:
                return record, member
    raise ValidationError(f"Instance Id not found - No managed instance found for {id_}")
