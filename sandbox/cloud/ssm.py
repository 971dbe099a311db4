"""Systems Manager's public parameters."""

from datetime import UTC, datetime
from typing import Any

from moto.ssm.models import Parameter, SimpleSystemManagerBackend

from sandbox.cloud.mending import Original, mend

DEBIAN_12 = "ami-0deb1a2deb1a2deb1"


@mend(SimpleSystemManagerBackend)
def get_parameter(original: Original, ssm: Any, name: str) -> Any:
    """Debian publishes the id of its current image in every region."""
    if name != "/aws/service/debian/release/12/latest/amd64":
        return original(ssm, name)
    kind: Any = Parameter  # which mypy takes for abstract
    return kind("", name, DEBIAN_12, "String", None, None, None, datetime.now(UTC), 1, "text")
