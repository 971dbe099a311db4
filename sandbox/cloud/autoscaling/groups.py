"""The calls about a group as a whole."""

import time
from datetime import UTC, datetime
from typing import Any

from moto.autoscaling.exceptions import AutoscalingClientError, ValidationError
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult

from sandbox.cloud.autoscaling.backend import find_group, percentages, resolve
from sandbox.cloud.autoscaling.hooks import read_hook
from sandbox.cloud.autoscaling.model import TERMINATE_AND_LAUNCH, Activity, Percentages, Template
from sandbox.cloud.mending import Original, mend

# Settings that AWS shows again and moto forgets, by their names in requests and in its model.
FORGOTTEN = {
    "InstanceMaintenancePolicy": "instance_maintenance_policy",
    "DefaultInstanceWarmup": "default_instance_warmup",
    "DefaultCooldown": "default_cooldown",
    "HealthCheckGracePeriod": "health_check_grace_period",
    "TerminationPolicies": "termination_policies",
}
CLEARED = (-1, {"MinHealthyPercentage": -1, "MaxHealthyPercentage": -1})


@mend(AutoScalingResponse, "create_auto_scaling_group")
@mend(AutoScalingResponse, "update_auto_scaling_group")
def configure_group(original: Original, call: Any) -> Any:
    """The desired capacity lies within the sizes, and every setting is shown again."""
    params = call.params
    groups, name = call.autoscaling_backend.autoscaling_groups, params["AutoScalingGroupName"]
    before = groups.get(name)
    if before and call._get_action() == "CreateAutoScalingGroup":
        raise AutoscalingClientError("AlreadyExists", f"A group named {name} already exists")
    if not before and not {"LaunchTemplate", "VPCZoneIdentifier"} <= params.keys():
        raise ValidationError(f"No group {name} exists; a new one needs a template and subnets")
    least = params.get("MinSize", getattr(before, "min_size", 0))
    most = params.get("MaxSize", getattr(before, "max_size", 0))
    nearest = min(max(getattr(before, "desired_capacity", least), least), most)
    if not least <= (desired := params.get("DesiredCapacity", nearest)) <= most:
        raise ValidationError(f"Desired capacity must be between min {least} and max {most}")
    if (policy := params.get("InstanceMaintenancePolicy")) not in CLEARED:
        check_percentages(percentages(policy, TERMINATE_AND_LAUNCH))
    if "LaunchTemplate" in params:
        find_template(call, params["LaunchTemplate"])
    hooks = list(map(read_hook, params.get("LifecycleHookSpecificationList", [])))

    result = original(call)
    record = groups[name]
    record.desired_capacity = desired
    if not before:
        record.health_check_grace_period = 0  # only the console starts from 300
    for parameter in FORGOTTEN.keys() & params.keys():
        value = params[parameter]
        setattr(record, FORGOTTEN[parameter], None if value in CLEARED else value)
    record.scaler.hooks |= {hook.name: hook for hook in hooks}
    record.scaler.step(time.time())
    return result


@mend(AutoScalingResponse)
def delete_auto_scaling_group(original: Original, call: Any) -> Any:
    """Only force deletes a group that has instances, and it waits for no hook."""
    scaler = find_group(call).scaler
    if scaler.group.staying and not call.params.get("ForceDelete"):
        raise AutoscalingClientError("ResourceInUse", "The group still has instances")
    if scaler.group.members and not call.params.get("ForceDelete"):
        raise AutoscalingClientError("ScalingActivityInProgress", "Instances are still leaving")
    for member in scaler.group.members:
        scaler.deregister(member.id)
        scaler.terminate(member.id)
    return original(call)


@mend(AutoScalingResponse)
def detach_load_balancer_target_groups(original: Original, call: Any) -> Any:
    members = [member.id for member in find_group(call).scaler.group.members]
    result = original(call)
    for arn in call.params["TargetGroupARNs"]:
        group = call.autoscaling_backend.elbv2_backend.target_groups[arn]
        group.deregister([{"Id": id_} for id_ in members if id_ in group.targets])
    return result


@mend(AutoScalingResponse)
def describe_scaling_activities(_: Original, call: Any) -> Any:
    name, ids = call.params.get("AutoScalingGroupName"), call.params.get("ActivityIds")
    shown = [
        show_activity(record, activity)
        for record in call.autoscaling_backend.describe_auto_scaling_groups(name and [name])
        for activity in record.scaler.group.activities
        if not ids or activity.id in ids
    ]
    return page(call, "Activities", shown)


def check_percentages(given: Percentages) -> None:
    if not 0 <= given.least <= 100 <= given.most <= given.least + 100:
        raise ValidationError(
            "MinHealthyPercentage must be from 0 to 100, and MaxHealthyPercentage from 100 to"
            f" 100 more than it; they are {given.least} and {given.most}"
        )


def find_template(call: Any, named: dict[str, str]) -> Template:
    wanted = named.get("LaunchTemplateId", named.get("LaunchTemplateName"))
    for template in call.autoscaling_backend.ec2_backend.launch_templates.values():
        if wanted in (template.id, template.name):
            return resolve(template, named.get("Version") or "$Default")
    raise ValidationError("The specified launch template does not exist")


def show_activity(record: Any, activity: Activity) -> dict[str, Any]:
    return {
        "ActivityId": activity.id,
        "AutoScalingGroupName": record.name,
        "Description": activity.description,
        "Cause": f"At {moment(activity.started):%Y-%m-%dT%H:%M:%SZ} {activity.cause}.",
        "StartTime": moment(activity.started),
        "EndTime": activity.ended and moment(activity.ended),
        "StatusCode": activity.status,
        "StatusMessage": activity.message,
        "Progress": 100 if activity.ended else 50,
    }


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def page(call: Any, key: str, items: list[Any]) -> ActionResult:
    first = int(call.params.get("NextToken", 0))
    end = first + call.params.get("MaxRecords", 100)
    return ActionResult(
        {key: items[first:end], "NextToken": str(end) if end < len(items) else None}
    )
