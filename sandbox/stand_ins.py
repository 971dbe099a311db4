"""What a fleet file names but does not make, and the rules that it says its account has.

Run as a module on the operator's machine, it hands its argument to the emulated account.
"""

import json
import os
import sys
import urllib.error
import urllib.request
from dataclasses import asdict, dataclass, field

PATH = "/_sandbox/stand-ins"


@dataclass(frozen=True, kw_only=True)
class StandIns:
    """The account makes those that it lacks, and leaves the others as they are."""

    region: str
    required_tags: list[str] | None = None
    """With these, it denies any create that lacks one, and any role without `boundary`."""
    boundary: str | None = None
    kms_key: str | None = None
    images: dict[str, str] = field(default_factory=dict)
    """Each one's architecture."""
    reservations: list[dict[str, object]] = field(default_factory=list)
    """As DescribeCapacityReservations shows them, with dates in seconds since the epoch."""
    dates: dict[str, tuple[float, float]] = field(default_factory=dict)
    """A new start and end for Capacity Blocks that exist."""
    efs: list[str] = field(default_factory=list)
    lustre: dict[str, str] = field(default_factory=dict)
    """Each with the Name tag of its VPC, which need not exist yet."""
    security_groups: dict[str, str] = field(default_factory=dict)
    """The same."""

    def command(self) -> list[str]:
        return ["python", "-P", "-m", __name__, json.dumps(asdict(self))]


if __name__ == "__main__":
    try:
        urllib.request.urlopen(os.environ["AWS_ENDPOINT_URL"] + PATH, sys.argv[1].encode(), 60)
    except urllib.error.HTTPError as error:
        sys.exit(error.read().decode())
