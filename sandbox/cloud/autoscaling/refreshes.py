"""The calls about instance refreshes."""

import time
from typing import Any

from moto.autoscaling.exceptions import AutoscalingClientError
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult

from sandbox.cloud.autoscaling.backend import find_group, percentages
from sandbox.cloud.autoscaling.groups import check_percentages, find_template, moment, page
from sandbox.cloud.autoscaling.model import Percentages
from sandbox.cloud.autoscaling.refresh import Refresh
from sandbox.cloud.mending import supply

WITHOUT_A_POLICY = Percentages(90, 100)
MISSING = ("AutoRollback", "BakeTime", "CheckpointPercentages")


@supply(AutoScalingResponse)
def start_instance_refresh(call: Any) -> Any:
    record, wishes = find_group(call), call.params.get("Preferences", {})
    if record.scaler.group.refresh:
        raise AutoscalingClientError("InstanceRefreshInProgress", "A refresh is in progress")
    if missing := [name for name in MISSING if wishes.get(name)]:
        raise NotImplementedError(f"an instance refresh with {', '.join(missing)}")
    policy = percentages(getattr(record, "instance_maintenance_policy", None), WITHOUT_A_POLICY)
    if (warmup := getattr(record, "default_instance_warmup", None)) is None:
        warmup = record.health_check_grace_period
    named = call.params.get("DesiredConfiguration", {}).get("LaunchTemplate")
    refresh = Refresh(
        percentages=percentages(wishes, policy),
        warmup=wishes.get("InstanceWarmup", warmup),
        skip_matching=wishes.get("SkipMatching", False),
        protected_instances=wishes.get("ScaleInProtectedInstances", "Wait"),
        template=find_template(call, named) if named else None,
    )
    check_percentages(refresh.percentages)
    record.scaler.group.refreshes.append(refresh)
    return ActionResult({"InstanceRefreshId": refresh.id})


@supply(AutoScalingResponse)
def cancel_instance_refresh(call: Any) -> Any:
    """It is over before the caller looks. AWS first waits for launches that are under way."""
    scaler = find_group(call).scaler
    if not (refresh := scaler.group.refresh):
        raise AutoscalingClientError("ActiveInstanceRefreshNotFound", "No refresh is in progress")
    refresh.status = "Cancelling"
    scaler.step(time.time())
    return ActionResult({"InstanceRefreshId": refresh.id})


@supply(AutoScalingResponse)
def describe_instance_refreshes(call: Any) -> Any:
    record, ids = find_group(call), call.params.get("InstanceRefreshIds")
    shown = [
        _show(refresh) | {"AutoScalingGroupName": record.name}
        for refresh in reversed(record.scaler.group.refreshes)
        if not ids or refresh.id in ids
    ]
    return page(call, "InstanceRefreshes", shown)


def _show(refresh: Refresh) -> dict[str, Any]:
    template = refresh.template
    named = template and {"LaunchTemplateId": template.id, "Version": template.version}
    return {
        "InstanceRefreshId": refresh.id,
        "Status": refresh.status,
        "StatusReason": refresh.reason,
        "StartTime": refresh.started and moment(refresh.started),
        "EndTime": refresh.ended and moment(refresh.ended),
        "PercentageComplete": refresh.percentage,
        "InstancesToUpdate": refresh.remaining,
        "DesiredConfiguration": named and {"LaunchTemplate": named},
        "Preferences": {
            "MinHealthyPercentage": refresh.percentages.least,
            "MaxHealthyPercentage": refresh.percentages.most,
            "InstanceWarmup": refresh.warmup,
            "SkipMatching": refresh.skip_matching,
            "ScaleInProtectedInstances": refresh.protected_instances,
        },
    }
