"""A company's service control policy: no create without its tags, and no role without its boundary.

As in AWS, it does not bind what a service does on its own, such as Auto Scaling's launches.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from moto.core.utils import get_service_model
from werkzeug import Request

from sandbox.cloud.iam.policy import Need

_CREATING = re.compile("Create|Allocate|Import|Run|Authorize|PutMetricAlarm")
_MODELS = {"elasticloadbalancing": "elbv2", "elasticfilesystem": "efs"}
_TAG_PARAMETERS = {"Tags", "tags", "TagSpecifications"}
# It takes tags, but AWS's authorization reference gives it no aws:RequestTag for a policy to test.
_WITHOUT_CONDITION = "ec2:CreateSubnetCidrReservation"
_LAUNCHED = ("instance", "volume")


@dataclass
class Rules:
    tags: list[str] = field(default_factory=list)
    boundary: str | None = None

    def why_denied(self, request: Request, need: Need) -> str | None:
        if need.action == "iam:CreateRole" and self.boundary not in (
            None,
            request.values.get("PermissionsBoundary"),
        ):
            return f"with an explicit deny in a service control policy: it lacks {self.boundary}"
        if self.tags and _creates_with_tags(need.action):
            for what, keys in _tag_keys(request, need.action):
                if lacking := [key for key in self.tags if key not in keys]:
                    return (
                        "with an explicit deny in a service control policy: "
                        f"{what} lacks the tag {lacking[0]}"
                    )
        return None


RULES = Rules()


def _creates_with_tags(action: str) -> bool:
    service, _, operation = action.partition(":")
    if action == _WITHOUT_CONDITION:
        return False
    if not _CREATING.match(operation) or operation.endswith("Tags"):
        return False
    if service in ("s3", "cloudfront"):
        return operation in ("CreateBucket", "CreateDistribution")
    model = get_service_model(_MODELS.get(service, service))
    if operation not in model.operation_names:
        return False
    return not _TAG_PARAMETERS.isdisjoint(model.operation_model(operation).input_shape.members)


def _tag_keys(request: Request, action: str) -> Iterator[tuple[str, list[str]]]:
    """For each thing that the call creates, in whichever of AWS's protocols it comes."""
    values, body = request.values, request.get_data()
    if action == "ec2:RunInstances":
        numbers = {v: k.split(".")[1] for k, v in values.items() if k.endswith(".ResourceType")}
        for kind in _LAUNCHED:
            own = rf"TagSpecification\.{numbers.get(kind)}\.Tag\.\d+\.Key"
            yield f"the {kind}", [v for k, v in values.items() if re.fullmatch(own, k)]
    elif "Action" in values:
        yield "it", [v for k, v in values.items() if re.fullmatch(r"Tag.*\.Key", k)]
    elif "json" in (request.content_type or ""):
        given = json.loads(body)
        yield "it", [*given.get("tags", ()), *(tag["Key"] for tag in given.get("Tags", ()))]
    elif "Smithy-Protocol" in request.headers:
        # CBOR, in which a text follows its length: in the first byte, or from 24 on in the next.
        found = re.finditer(rb"cKey(?:([\x60-\x77])|\x78(.))", body, re.DOTALL)
        lengths = ((each.end(), each[1][0] - 0x60 if each[1] else each[2][0]) for each in found)
        yield "it", [body[start : start + length].decode() for start, length in lengths]
    else:
        yield "it", re.findall("<Key>(.*?)</Key>", body.decode())
