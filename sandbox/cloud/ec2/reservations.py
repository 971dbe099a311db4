"""Capacity reservations and Capacity Blocks, which moto lacks."""

import time
from datetime import UTC, datetime
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.mending import supply

Held = dict[str, Any]


def reservations(ec2: Any) -> dict[str, Held]:
    held: dict[str, Held] = vars(ec2).setdefault("capacity_reservations", {})
    return held


def admit(ec2: Any, request: dict[str, Any], zone: str) -> str | None:
    """The id of the reservation that a launch goes into, if it names one that takes it."""
    target = request.get("CapacityReservationSpecification", {}).get(
        "CapacityReservationTarget", {}
    )
    as_block = request.get("InstanceMarketOptions", {}).get("MarketType") == "capacity-block"
    if not (id_ := target.get("CapacityReservationId")):
        if as_block:
            raise invalid("The market type capacity-block needs a Capacity Block's id")
        return None
    held, now = _find(ec2, id_), time.time()
    if as_block != _is_block(held):
        raise invalid("The market type (purchasing) option is not valid")
    if (held["InstanceType"], held["AvailabilityZone"]) != (request.get("InstanceType"), zone):
        raise invalid(f"The instance type or Availability Zone does not match {id_}")
    group = held.get("PlacementGroupArn", "").partition("/")[2]
    if group != request.get("Placement", {}).get("GroupName", "") and group:
        raise invalid(f"The placement group does not match {id_}")
    if _state(held, now) != "active" or now >= _reclaim(held):
        raise invalid(f"The Capacity Reservation {id_} is not active")
    if len(_instances(ec2, id_)) >= held["TotalInstanceCount"]:
        message = "The requested reservation does not have sufficient compatible capacity"
        raise EC2ClientError("ReservationCapacityExceeded", message)
    return str(id_)


def reclaim_instances(ec2: Any, now: float) -> bool:
    """Terminates those whose Block is ending, and says whether there were any."""
    ending = (id_ for id_, held in reservations(ec2).items() if now >= _reclaim(held))
    return bool([instance.terminate() for id_ in ending for instance in _instances(ec2, id_)])


@supply(EC2Response)
def describe_capacity_reservations(call: Any) -> ActionResult:
    if "Filters" in call.params:
        raise NotImplementedError("finding capacity reservations other than by id")
    ec2 = call.ec2_backend
    ids = call.params.get("CapacityReservationIds") or reservations(ec2)
    return ActionResult({"CapacityReservations": [_shown(ec2, _find(ec2, id_)) for id_ in ids]})


def _shown(ec2: Any, held: Held) -> Held:
    dates = {k: datetime.fromtimestamp(v, UTC) for k, v in held.items() if k.endswith("Date")}
    used = len(_instances(ec2, held["CapacityReservationId"]))
    return {
        "ReservationType": "default",
        **held,
        **dates,
        "State": _state(held, time.time()),
        "AvailableInstanceCount": held["TotalInstanceCount"] - used,
    }


def _find(ec2: Any, id_: str) -> Held:
    if id_ not in reservations(ec2):
        message = f"The capacity reservation ID '{id_}' was not found"
        raise EC2ClientError("InvalidCapacityReservationId.NotFound", message)
    return reservations(ec2)[id_]


def _is_block(held: Held) -> bool:
    return held.get("ReservationType") == "capacity-block"


def _state(held: Held, now: float) -> str:
    if now < held["StartDate"]:
        return "scheduled"
    return "active" if now < held.get("EndDate", float("inf")) else "expired"


def _reclaim(held: Held) -> float:
    minutes = 60 if held["InstanceType"].startswith("p6e-") else 30
    return float(held["EndDate"] - 60 * minutes if _is_block(held) else "inf")


def _instances(ec2: Any, id_: str) -> list[Any]:
    alive = (each for each in ec2.all_instances() if each.state != "terminated")
    return [each for each in alive if getattr(each, "capacity_reservation_id", None) == id_]
