"""What an instance type can launch, and where in the network its instances are."""

import hashlib
from typing import Any

from moto.core.responses import ActionResult
from moto.ec2.exceptions import EC2ClientError
from moto.ec2.responses import EC2Response

from infra.plan.instance_types import EC2_ARCHITECTURES, look_up
from sandbox.cloud.ec2.errors import invalid
from sandbox.cloud.mending import supply

_IDS_PER_CALL = 100
_FOUR_LAYERS = ("p6-b200.", "p6-b300.")


def require_fit(ec2: Any, request: dict[str, Any]) -> None:
    if not (kind := look_up(request.get("InstanceType", ""))):
        return
    needed, image = EC2_ARCHITECTURES[kind.architecture], ec2.amis[request["ImageId"]]
    if image.architecture != needed:
        raise invalid(
            f"The architecture '{needed}' of the specified instance type does not match "
            f"the architecture '{image.architecture}' of the specified AMI",
        )
    for interface in request.get("NetworkInterfaces", ()):
        card, efa = (
            interface.get("NetworkCardIndex", 0),
            "efa" in interface.get("InterfaceType", ""),
        )
        if card >= kind.cards:
            raise invalid(f"{kind.name} has no network card {card}")
        if efa and card not in kind.efa_cards:
            message = f"EFA interfaces are not supported on network card {card} of {kind.name}"
            raise EC2ClientError("AttachmentLimitExceeded", message)


@supply(EC2Response)
def describe_instance_topology(call: Any) -> ActionResult:
    """Only types with EFA have a place. It is made up: one trunk for each zone, and four leaves."""
    if len(ids := call.params.get("InstanceIds", ())) > _IDS_PER_CALL:
        raise invalid(f"At most {_IDS_PER_CALL} instance ids")
    places = []
    for instance in call.ec2_backend.all_instances():
        kind, zone = look_up(instance.instance_type), instance.availability_zone
        if (
            kind
            and kind.efa_cards
            and instance.state == "running"
            and instance.id in (ids or [instance.id])
        ):
            above = range(3 if kind.name.startswith(_FOUR_LAYERS) else 2)
            names = [
                *(f"{zone}/{layer}" for layer in above),
                f"{zone}/{int(instance.id[-1], 16) % 4}",
            ]
            nodes = [
                f"nn-{hashlib.sha256(f'{n}{at}'.encode()).hexdigest()[:17]}"
                for at, n in enumerate(names)
            ]
            places.append(
                {"InstanceId": instance.id, "AvailabilityZone": zone, "NetworkNodes": nodes}
            )
    return ActionResult({"Instances": places})
