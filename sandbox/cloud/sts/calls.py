"""What STS answers, once it knows the caller."""

import re
from typing import Any

from moto.core.exceptions import ServiceException
from moto.sts.responses import TokenResponse

from sandbox.cloud.iam.keys import find_role
from sandbox.cloud.iam.refusal import wants_json
from sandbox.cloud.mending import Original, mend

SERVED = ("AssumeRole", "AssumeRoleWithWebIdentity", "GetAccessKeyInfo", "GetCallerIdentity")
"""For the other calls, moto checks no proof, or hands out keys that it then does not know."""

CALLER = "sandbox.access_key"
"""Where a request's environment holds the key whose signature was checked."""

SHORTEST_SESSION = 900
LONGEST_CHAINED_SESSION = 3600


@mend(TokenResponse)
def request_json(_: Original, call: Any) -> bool:
    return wants_json(call)


@mend(TokenResponse)
def get_access_key(_: Original, call: Any) -> Any:
    """moto finds it only in a header, and only if it has the usual form."""
    return call.normalized_request.environ[CALLER]


def _within_limits(original: Original, call: Any) -> Any:
    """The session has a proper name, and the role allows one that long."""
    if not re.fullmatch(r"[\w+=,.@-]{2,64}", call.params.get("RoleSessionName", ""), re.ASCII):
        raise ServiceException("ValidationError", "RoleSessionName has a wrong length or character")
    role = find_role(call.params["RoleArn"])
    chained = call.backend.get_assumed_role_from_access_key(call.access_key)
    longest = LONGEST_CHAINED_SESSION if chained else int(role.max_session_duration or 3600)
    if not SHORTEST_SESSION <= call.params.get("DurationSeconds", 3600) <= longest:
        message = f"DurationSeconds must be from {SHORTEST_SESSION} to {longest}"
        raise ServiceException("ValidationError", message)
    return original(call)


mend(TokenResponse, "assume_role")(_within_limits)
mend(TokenResponse, "assume_role_with_web_identity")(_within_limits)
