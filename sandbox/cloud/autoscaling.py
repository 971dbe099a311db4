"""Auto Scaling groups."""

from collections import Counter
from typing import Any

from moto.autoscaling.exceptions import ValidationError
from moto.autoscaling.models import (
    ASG_NAME_TAG,
    AutoScalingBackend,
    FakeAutoScalingGroup,
    InstanceState,
)
from moto.autoscaling.responses import AutoScalingResponse

from sandbox.cloud.ec2.instances import launch
from sandbox.cloud.mending import Original, mend

# Settings that AWS shows again and moto forgets, by their names in requests and in its model.
FORGOTTEN = {
    "InstanceMaintenancePolicy": "instance_maintenance_policy",
    "DefaultInstanceWarmup": "default_instance_warmup",
    "DefaultCooldown": "default_cooldown",
    "TerminationPolicies": "termination_policies",
}


@mend(FakeAutoScalingGroup)
def replace_autoscaling_group_instances(
    _: Original, group: Any, count: int, tags: dict[str, str]
) -> None:
    """Each instance comes from the group's template version, in the zone that has the fewest.

    The group's tags win over the template's.
    """
    ec2 = group.ec2_backend
    subnets = [ec2.get_subnet(name) for name in group.vpc_zone_identifier.split(",")]
    tag_list = [{"Key": key, "Value": tags[key]} for key in tags]
    tag_list.append({"Key": ASG_NAME_TAG, "Value": group.name})
    request = {
        "LaunchTemplate": {
            "LaunchTemplateId": group.ec2_launch_template.id,
            "Version": group.launch_template_version,
        },
        "TagSpecifications": [{"ResourceType": "instance", "Tags": tag_list}],
    }
    protected = group.new_instances_protected_from_scale_in
    for _number in range(count):
        in_zone = Counter(state.availability_zone for state in group.instance_states)
        in_subnet = Counter(state.instance.subnet_id for state in group.instance_states)
        subnet = min(subnets, key=lambda it: (in_zone[it.availability_zone], in_subnet[it.id]))
        (instance,) = launch(ec2, request | {"SubnetId": subnet.id}).instances
        group.instance_states.append(
            InstanceState(instance, protected_from_scale_in=protected, autoscaling_group=group)
        )


@mend(InstanceState)
def launch_template(original: Original, state: Any) -> Any:
    """An instance shows the version that it was launched from. moto shows the default one."""
    tags = {tag["key"]: tag["value"] for tag in state.instance.get_tags()}
    return original(state) | {"Version": tags.get("aws:ec2launchtemplate:version")}


@mend(AutoScalingBackend)
def notify_terminate_instances(original: Original, backend: Any, instance_ids: list[str]) -> None:
    """A replacement joins the group's target groups."""
    original(backend, instance_ids)
    for name in backend.autoscaling_groups:
        backend.update_attached_target_groups(name)


@mend(FakeAutoScalingGroup)
def set_desired_capacity(original: Original, group: Any, capacity: int | None) -> None:
    """An instance that is scaled in leaves them."""
    before = {state.instance_id for state in group.instance_states}
    original(group, capacity)
    gone = before - {state.instance_id for state in group.instance_states}
    group.autoscaling_backend.elbv2_backend.notify_terminate_instances(gone)


@mend(AutoScalingResponse, "create_auto_scaling_group")
@mend(AutoScalingResponse, "update_auto_scaling_group")
def configure_group(original: Original, call: Any) -> Any:
    """The desired capacity lies within the sizes, and every setting is shown again."""
    groups, name = call.autoscaling_backend.autoscaling_groups, call.params["AutoScalingGroupName"]
    if name not in groups and not {"LaunchTemplate", "VPCZoneIdentifier"} <= call.params.keys():
        raise ValidationError(f"No group {name} exists; a new one needs a template and subnets")
    least = call.params.get("MinSize", getattr(groups.get(name), "min_size", 0))
    most = call.params.get("MaxSize", getattr(groups.get(name), "max_size", 0))
    if not least <= call.params.get("DesiredCapacity", least) <= most:
        raise ValidationError(f"Desired capacity must be between min {least} and max {most}")
    result = original(call)
    for parameter in FORGOTTEN.keys() & call.params.keys():
        setattr(groups[name], FORGOTTEN[parameter], call.params[parameter])
    return result
