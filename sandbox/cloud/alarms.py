"""CloudWatch alarms on the health of an NLB's zone, which is the account's only metric."""

import json
from contextlib import suppress
from typing import Any

from moto.elbv2.models import elbv2_backends
from moto.sns.exceptions import SNSNotFoundError
from moto.sns.models import sns_backends

from sandbox.cloud import targets
from sandbox.cloud.clients import ACCOUNT_ID
from sandbox.cloud.observations import OBSERVED

_EVALUATED = ("AWS/NetworkELB", "ZonalHealthStatus", "Maximum", "LessThanThreshold")


def step(alarm: Any, now: float) -> None:
    """A maximum is below the threshold only if every sample is, so a good one ends an alarm."""
    kind = (alarm.namespace, alarm.metric_name, alarm.statistic, alarm.comparison_operator)
    if kind != _EVALUATED:
        return
    value = _zonal_health(alarm.region_name, {each.name: each.value for each in alarm.dimensions})
    if value is None and alarm.treat_missing_data != "breaching":
        return
    if value is not None and value >= alarm.threshold:
        vars(alarm).pop("breaching_since", None)
        _enter(alarm, "OK", alarm.ok_actions)
        return
    since = vars(alarm).setdefault("breaching_since", now)
    if now - since >= alarm.period * alarm.evaluation_periods:
        _enter(alarm, "ALARM", alarm.alarm_actions)


def _zonal_health(region: str, dimensions: dict[str, str]) -> int | None:
    """1 while each target group has a healthy target. A lost zone's node reports nothing."""
    elb, zone = elbv2_backends[ACCOUNT_ID][region], dimensions.get("AvailabilityZone")
    for arn, balancer in elb.load_balancers.items():
        working = {subnet.availability_zone for subnet in balancer.subnets} - OBSERVED.lost_zones
        if arn.endswith(f":loadbalancer/{dimensions.get('LoadBalancer')}") and zone in working:
            groups = (each for each in elb.target_groups.values() if arn in each.load_balancer_arns)
            return int(all(map(_has_healthy_target, groups)))
    return None


def _has_healthy_target(group: Any) -> bool:
    return any(targets.health(group, id_)[0] == "healthy" for id_ in group.targets)


def _enter(alarm: Any, state: str, topics: list[str] | None) -> None:
    if alarm.state_value == state:
        return
    message = {
        "AlarmName": alarm.name,
        "AlarmDescription": alarm.description,
        "OldStateValue": alarm.state_value,
        "NewStateValue": state,
    }
    alarm.update_state("Threshold Crossed", "{}", state)
    for topic in topics if topics and alarm.actions_enabled else ():
        with suppress(SNSNotFoundError):
            sns_backends[ACCOUNT_ID][alarm.region_name].publish(json.dumps(message), topic)
