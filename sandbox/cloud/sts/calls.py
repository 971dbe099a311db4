"""What STS answers, once it knows the caller."""

import re
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.sts.responses import TokenResponse

from sandbox.cloud.mending import Original, mend
from sandbox.cloud.sts.keys import find_role

CALLER = "sandbox.access_key"
"""Where a request's environment holds the key whose signature was checked."""

SHORTEST_SESSION = 900
LONGEST_CHAINED_SESSION = 3600


def wants_json(request: Any) -> bool:
    return "application/json" in request.headers.get("Accept", "")


@mend(TokenResponse)
def request_json(_: Original, call: Any) -> bool:
    return wants_json(call)


@mend(TokenResponse)
def get_access_key(_: Original, call: Any) -> Any:
    """moto finds it only in a header, and only if it has the usual form."""
    return call.normalized_request.environ[CALLER]


@mend(TokenResponse)
def assume_role(original: Original, call: Any) -> Any:
    """The role exists, and allows a session that long."""
    arn, seconds = call.params.get("RoleArn"), call.params.get("DurationSeconds", 3600)
    if not re.fullmatch(r"[\w+=,.@-]{2,64}", call.params.get("RoleSessionName", ""), re.ASCII):
        raise ServiceException("ValidationError", "RoleSessionName has a wrong length or character")
    if (role := find_role(arn)) is None:
        _, caller, _ = call.backend.get_caller_identity(call.access_key, call.region)
        message = f"User: {caller} is not authorized to perform: sts:AssumeRole on resource: {arn}"
        _, headers, body = call.serialized(ActionResult(ServiceException("AccessDenied", message)))
        return 403, headers | {"status": 403}, body
    chained = call.backend.get_assumed_role_from_access_key(call.access_key)
    longest = LONGEST_CHAINED_SESSION if chained else int(role.max_session_duration or 3600)
    if not SHORTEST_SESSION <= seconds <= longest:
        message = f"DurationSeconds must be from {SHORTEST_SESSION} to {longest}"
        raise ServiceException("ValidationError", message)
    return original(call)
