"""IAM's limit on the size of a role's own policies."""

from typing import Any

from moto.iam.exceptions import LimitExceededException
from moto.iam.models import Role

from sandbox.cloud.mending import Original, mend

INLINE_CHARACTERS = 10_240


@mend(Role)
def put_policy(original: Original, role: Any, name: str, document: str) -> None:
    """It holds for all of them together, and white space does not count."""
    together = "".join((role.policies | {name: document}).values())
    if len("".join(together.split())) > INLINE_CHARACTERS:
        raise LimitExceededException(
            f"Maximum policy size of {INLINE_CHARACTERS} bytes exceeded for role {role.name}"
        )
    original(role, name, document)
