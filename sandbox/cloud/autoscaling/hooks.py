"""The calls about lifecycle hooks and their actions."""

import time
from typing import Any

from moto.autoscaling.exceptions import ValidationError
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult, EmptyResult

from sandbox.cloud.autoscaling.backend import find_group
from sandbox.cloud.autoscaling.member import Member
from sandbox.cloud.autoscaling.model import LAUNCHING, TERMINATING, Hook
from sandbox.cloud.mending import Original, mend, supply

RESULTS = ("CONTINUE", "ABANDON")


def read_hook(given: dict[str, Any], before: Hook | None = None) -> Hook:
    """What is not given stays as it was."""
    before = before or Hook(name="", transition="", timeout=3600, default_result="ABANDON")
    hook = Hook(
        name=given["LifecycleHookName"],
        transition=given.get("LifecycleTransition", before.transition),
        timeout=given.get("HeartbeatTimeout", before.timeout),
        default_result=given.get("DefaultResult", before.default_result),
    )
    if hook.transition not in (LAUNCHING, TERMINATING):
        raise ValidationError(f"LifecycleTransition must be {LAUNCHING} or {TERMINATING}")
    if not 30 <= hook.timeout <= 7200:
        raise ValidationError(f"HeartbeatTimeout must be from 30 to 7200, not {hook.timeout}")
    if hook.default_result not in RESULTS:
        raise ValidationError("DefaultResult must be CONTINUE or ABANDON")
    return hook


@mend(AutoScalingResponse)
def put_lifecycle_hook(_: Original, call: Any) -> Any:
    hooks, name = find_group(call).scaler.hooks, call.params["LifecycleHookName"]
    hooks[name] = read_hook(call.params, hooks.get(name))
    return EmptyResult()


@mend(AutoScalingResponse)
def describe_lifecycle_hooks(_: Original, call: Any) -> Any:
    record, names = find_group(call), call.params.get("LifecycleHookNames")
    shown = [
        {
            "AutoScalingGroupName": record.name,
            "LifecycleHookName": hook.name,
            "LifecycleTransition": hook.transition,
            "HeartbeatTimeout": hook.timeout,
            "GlobalTimeout": hook.global_timeout,
            "DefaultResult": hook.default_result,
        }
        for hook in record.scaler.hooks.values()
        if not names or hook.name in names
    ]
    return ActionResult({"LifecycleHooks": shown})


@mend(AutoScalingResponse)
def delete_lifecycle_hook(_: Original, call: Any) -> Any:
    """A launch that waits for it is abandoned, and a termination goes on."""
    scaler, name = find_group(call).scaler, call.params["LifecycleHookName"]
    if not scaler.hooks.pop(name, None):
        raise ValidationError(f"No Lifecycle Hook found with name {name}")
    for member in scaler.group.members:
        if name in member.waits:
            member.complete(name, "CONTINUE" if member.leaving else "ABANDON", time.time())
    return EmptyResult()


@supply(AutoScalingResponse)
def complete_lifecycle_action(call: Any) -> Any:
    if (result := call.params["LifecycleActionResult"]) not in RESULTS:
        raise ValidationError("LifecycleActionResult must be CONTINUE or ABANDON")
    _waiting(call).complete(call.params["LifecycleHookName"], result, time.time())
    return EmptyResult()


@supply(AutoScalingResponse)
def record_lifecycle_action_heartbeat(call: Any) -> Any:
    _waiting(call).waits[call.params["LifecycleHookName"]].heartbeat = time.time()
    return EmptyResult()


def _waiting(call: Any) -> Member:
    id_ = call.params.get("InstanceId")
    members: list[Member] = find_group(call).scaler.group.members
    for member in members:
        if member.id == id_ and call.params["LifecycleHookName"] in member.waits:
            return member
    raise ValidationError(f"No active Lifecycle Action found with instance ID {id_}")
