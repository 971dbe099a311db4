"""What a node says of its own health."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, Self

from infra.plan.spec import CONFIG_DIRECTORY, read_versioned
from infra.protocol.objects import Object

FORMAT = 1
CONDITION = "Healthy"
REPORT_ANNOTATION = "kubespoke.io/health"
"""The condition, with what repair needs beside it. Both change in one write."""
TEST_FILE = f"{CONFIG_DIRECTORY}/node-test"
TEST_FAILED = "TestFailed"
MESSAGE_LENGTH = 300


class Remedy(StrEnum):
    """The mildest first."""

    NONE = "none"
    REBOOT = "reboot"
    REPLACE = "replace"


# AWS's own defaults. Any other Xid may be an application's doing.
XID_REMEDIES = {
    **dict.fromkeys((64, 74, 79, 142, 151), Remedy.REPLACE),
    **dict.fromkeys((46, 48, 54, 62, 95, 109, 110, 119, 120, 136, 140, 143), Remedy.REBOOT),
    **dict.fromkeys((155, 156, 158), Remedy.REBOOT),
}
RECOVERY_XID = 154
"""Its line names the action."""


def seconds(value: Any) -> float:
    """Since the epoch. A NaN would never equal itself, and so be written again without end."""
    if not 0 <= (number := float(value)) < 1e11:
        raise ValueError(f"{value} is no time")
    return number


@dataclass(frozen=True, kw_only=True)
class Fault:
    reason: str
    """One word, such as Xid79. Nodes with the same one may share a cause."""
    message: str
    remedy: Remedy
    due: float | None = 0
    """When the node stops being of use, in seconds since the epoch. None if it can wait."""

    @property
    def fatal(self) -> bool:
        return self.due == 0

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"

    @classmethod
    def read(cls, data: Any) -> Self:
        return cls(
            reason=str(data["reason"])[:64],
            message=str(data["message"])[:MESSAGE_LENGTH],
            remedy=Remedy(data["remedy"]),
            due=None if data["due"] is None else seconds(data["due"]),
        )


def worst(faults: Iterable[Fault | None]) -> Fault | None:
    """Of equals, the first."""

    def severity(fault: Fault) -> tuple[float, int]:
        return -math.inf if fault.due is None else -fault.due, list(Remedy).index(fault.remedy)

    return max(filter(None, faults), key=severity, default=None)


@dataclass(frozen=True, kw_only=True)
class Report:
    boot: str
    """The kernel's boot id. A report says nothing of a later boot."""
    fault: Fault | None = None
    tested: str | None = None
    """The id of the last test that has ended in this boot. The first one's is the boot id."""
    tested_at: float = 0

    def encode(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)})

    @classmethod
    def read(cls, text: str) -> Self:
        data = read_versioned(text, FORMAT, f"the annotation {REPORT_ANNOTATION}")
        return cls(
            boot=str(data["boot"]),
            fault=Fault.read(data["fault"]) if data["fault"] else None,
            tested=data["tested"] and str(data["tested"]),
            tested_at=seconds(data["tested_at"]),
        )

    def as_status(self) -> Object:
        """A strategic merge patch of the Node's status."""
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        condition = {
            "type": CONDITION,
            "status": str(self.fault is None),
            "reason": self.fault.reason if self.fault else "NoFault",
            "message": self.fault.message if self.fault else "no fault is known",
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        }
        return {
            "metadata": {"annotations": {REPORT_ANNOTATION: self.encode()}},
            "status": {"conditions": [condition]},
        }
