"""Joins the state machine to moto, which keeps a group's settings, instances and targets."""

import time
from collections import Counter
from contextlib import suppress
from typing import Any

from moto.autoscaling.exceptions import ValidationError
from moto.autoscaling.models import ASG_NAME_TAG, AutoScalingBackend, FakeAutoScalingGroup
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.exceptions import ServiceException

from sandbox.cloud import targets
from sandbox.cloud.autoscaling.group import Group
from sandbox.cloud.autoscaling.model import (
    TERMINATE_AND_LAUNCH,
    Hook,
    LaunchError,
    Percentages,
    Settings,
    Template,
)
from sandbox.cloud.ec2.instances import NoCapacityError, launch
from sandbox.cloud.mending import Original, mend
from sandbox.cloud.observations import OBSERVED


class Scaler:
    """The `Cloud` of one of moto's groups, which holds it as `scaler`."""

    def __init__(self, record: Any) -> None:
        self.group = Group()
        self.hooks: dict[str, Hook] = {}
        self._record = record
        self._ec2 = record.ec2_backend
        self._instances: dict[str, Any] = {}
        self._acted = False

    @property
    def settings(self) -> Settings:
        record = self._record
        template = record.ec2_launch_template
        policy = getattr(record, "instance_maintenance_policy", None)
        return Settings(
            desired=record.desired_capacity,
            template=resolve(template, record.launch_template_version),
            hooks=tuple(self.hooks.values()),
            checks_balancer="ELB" in record.health_check_type,
            grace_period=record.health_check_grace_period,
            warmup=getattr(record, "default_instance_warmup", None) or 0,
            policy=percentages(policy, TERMINATE_AND_LAUNCH),
            protects_new=record.new_instances_protected_from_scale_in,
            suspended=frozenset(each["ProcessName"] for each in record.suspended_processes),
        )

    def step(self, now: float) -> bool:
        """Says whether an instance or a target has come or gone."""
        self._acted = False
        self.group.step(now, self.settings, self)
        return self._acted

    def launch(self, template: Template) -> tuple[str, str]:
        """In the zone that has the fewest, or the next. The group's tags beat the template's."""
        record, outdated = self._record, self.group.refresh.outdated if self.group.refresh else ()
        kept = [m for m in self.group.staying if not m.fault and m.id not in outdated]
        in_zone = Counter(member.zone for member in kept)
        in_subnet = Counter(self._instances[member.id].subnet_id for member in kept)
        tags = record.get_propagated_tags() | {ASG_NAME_TAG: record.name}
        tag_list = [{"Key": key, "Value": value} for key, value in tags.items()]
        request = {
            "LaunchTemplate": {"LaunchTemplateId": template.id, "Version": template.version},
            "TagSpecifications": [{"ResourceType": "instance", "Tags": tag_list}],
        }
        try:
            *preferred, last = sorted(
                map(self._ec2.get_subnet, record.vpc_zone_identifier.split(",")),
                key=lambda it: (in_zone[it.availability_zone], in_subnet[it.id]),
            )
            for subnet in preferred:
                with suppress(NoCapacityError):
                    return self._launch_in(subnet, request)
            return self._launch_in(last, request)
        except ServiceException as error:
            raise LaunchError(error.message) from error

    def _launch_in(self, subnet: Any, request: dict[str, Any]) -> tuple[str, str]:
        (instance,) = launch(self._ec2, request | {"SubnetId": subnet.id}).instances
        self._instances[instance.id] = instance
        self._acted = True
        return instance.id, subnet.availability_zone

    def terminate(self, instance: str) -> None:
        self._instances.pop(instance).terminate()
        self._acted = True

    def type_of(self, instance: str) -> Any:
        return self._instances[instance].instance_type

    def is_running(self, instance: str) -> bool:
        return self._instances[instance].state in ("pending", "running")

    def is_impaired(self, instance: str) -> bool:
        return OBSERVED.is_impaired(instance, time.time())

    def register(self, instance: str) -> None:
        for group in self._target_groups:
            if instance not in group.targets and self.is_running(instance):
                group.register([{"Id": instance}])
                self._acted = True

    def deregister(self, instance: str) -> None:
        for group in self._target_groups:
            if instance in group.targets:
                group.deregister([{"Id": instance}])
                self._acted = True

    def target_states(self, instance: str) -> set[str]:
        return {targets.health(group, instance)[0] for group in self._target_groups} - {"unused"}

    def adopt(self, template: Template) -> None:
        chosen = {"LaunchTemplateId": template.id, "Version": template.version}
        self._record._set_launch_configuration(None, chosen, None)

    @property
    def _target_groups(self) -> list[Any]:
        """A target group may be deleted before the group that names it."""
        existing = self._record.autoscaling_backend.elbv2_backend.target_groups
        return [existing[arn] for arn in self._record.target_group_arns if arn in existing]


def resolve(template: Any, version: str) -> Template:
    try:
        return Template(template.id, template.name, str(template.get_version(version).number))
    except (IndexError, ValueError):
        raise ValidationError(f"Launch template {template.name} has no version {version}") from None


def percentages(given: dict[str, int] | None, default: Percentages) -> Percentages:
    given = given or {}
    return Percentages(
        given.get("MinHealthyPercentage", default.least),
        given.get("MaxHealthyPercentage", default.most),
    )


def find_group(call: AutoScalingResponse) -> Any:
    name = call.params.get("AutoScalingGroupName", "")
    if name not in call.autoscaling_backend.autoscaling_groups:
        raise ValidationError(f"AutoScalingGroup name not found - {name}")
    return call.autoscaling_backend.autoscaling_groups[name]


@mend(FakeAutoScalingGroup, "__init__")
def create_group(original: Original, record: Any, *args: Any, **options: Any) -> None:
    original(record, *args, **options)
    record.scaler = Scaler(record)


@mend(FakeAutoScalingGroup)
def set_desired_capacity(_: Original, record: Any, capacity: int | None) -> None:
    """The next step acts on it."""
    record.desired_capacity = record.min_size if capacity is None else capacity


@mend(AutoScalingBackend)
def update_attached_target_groups(_: Original, backend: Any, name: str) -> None:
    scaler = backend.autoscaling_groups[name].scaler
    for member in scaler.group.members:
        if member.state == "InService":
            scaler.register(member.id)
