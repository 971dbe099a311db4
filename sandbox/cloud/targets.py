"""A target's way through its group: registering, probed, draining and gone."""

import time
from typing import Any

from moto.elbv2.models import ELBv2Backend, FakeHealthStatus, FakeTargetGroup

from sandbox.cloud.mending import Original, mend
from sandbox.cloud.observations import OBSERVED

REGISTRATION_SECONDS = 2
"""How long a new target gets neither probes nor traffic. AWS can take minutes."""

DESCRIPTIONS = {
    "Elb.RegistrationInProgress": "Target registration is in progress",
    "Elb.InitialHealthChecking": "Initial health checks in progress",
    "Target.FailedHealthChecks": "Health checks failed",
    "Target.DeregistrationInProgress": "Target deregistration is in progress",
    "Target.NotRegistered": "Target is not registered to the target group",
    "Target.NotInUse": "Target group is not configured to receive traffic from the load balancer",
    "Target.InvalidState": "Target is in the stopped state",
}
PROBED = {"initial": "Elb.InitialHealthChecking", "unhealthy": "Target.FailedHealthChecks"}


def health(group: Any, id_: str) -> tuple[str, str]:
    """The state and its reason, of which a healthy target has none."""
    if id_ in group.draining:
        return "draining", "Target.DeregistrationInProgress"
    if id_ not in group.targets:
        return "unused", "Target.NotRegistered"
    if (instance := group.ec2_backend.get_instance_by_id(id_)) and not instance.is_running():
        return "unused", "Target.InvalidState"
    if id_ in group.registering:
        return "initial", "Elb.RegistrationInProgress"
    if group.arn not in OBSERVED.probes and not group.load_balancer_arns:
        return "unused", "Target.NotInUse"
    state = OBSERVED.probes.get(group.arn, {}).get(id_, "initial")
    if state == "unhealthy" and _keeps_connections(group, id_):
        return "unhealthy.draining", PROBED[state]
    return state, PROBED.get(state, "")


def _keeps_connections(group: Any, id_: str) -> bool:
    cuts = group.attributes.get("target_health_state.unhealthy.connection_termination.enabled")
    interval = group.attributes.get("target_health_state.unhealthy.draining_interval_seconds", 0)
    unhealthy_for = time.time() - OBSERVED.unhealthy_since[group.arn, id_]
    return cuts == "false" and unhealthy_for < int(interval)


def step(group: Any, now: float) -> bool:
    """Says whether the balancer has a new target to probe."""
    before = len(group.registering)
    group.registering = {id_: end for id_, end in group.registering.items() if now < end}
    group.draining = {id_: end for id_, end in group.draining.items() if now < end}
    return len(group.registering) < before


@mend(FakeTargetGroup, "__init__")
def create_target_group(original: Original, group: Any, *args: Any, **options: Any) -> None:
    original(group, *args, **options)
    group.registering, group.draining = {}, {}  # until when


@mend(FakeTargetGroup)
def register(original: Original, group: Any, targets: list[dict[str, Any]]) -> None:
    new = {target["Id"] for target in targets} - group.targets.keys()
    original(group, targets)
    for id_ in new:
        group.registering[id_] = time.time() + REGISTRATION_SECONDS
        group.draining.pop(id_, None)


@mend(FakeTargetGroup)
def deregister(original: Original, group: Any, targets: list[dict[str, Any]]) -> None:
    """A target that no balancer has taken up has no connections, and goes at once."""
    original(group, targets)
    delay = int(group.attributes["deregistration_delay.timeout_seconds"])
    for id_ in {target["Id"] for target in targets} & OBSERVED.probes.get(group.arn, {}).keys():
        group.draining[id_] = time.time() + delay


@mend(FakeTargetGroup)
def deregister_terminated_instances(_: Original, group: Any, instance_ids: list[str]) -> None:
    group.deregister([{"Id": id_} for id_ in instance_ids if id_ in group.targets])


@mend(FakeTargetGroup)
def health_for(_: Original, group: Any, target: dict[str, Any], _ec2: Any) -> Any:
    id_ = target["Id"]
    port = group.targets.get(id_, target).get("Port", group.port)
    probe_port = str(port) if group.health_check_port == "traffic-port" else group.health_check_port
    state, reason = health(group, id_)
    return FakeHealthStatus(id_, port, probe_port, state, reason or None, DESCRIPTIONS.get(reason))


@mend(ELBv2Backend)
def describe_target_health(original: Original, elb: Any, arn: str, targets: list[Any]) -> Any:
    """Draining targets are listed too."""
    if not targets and (group := elb.target_groups.get(arn)):
        targets = [*group.targets.values(), *map(group.deregistered_targets.get, group.draining)]
    return original(elb, arn, targets)
