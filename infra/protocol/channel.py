"""What both ends of the channel agree on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from infra.errors import BadInputError
from infra.plan.spec import ETCD_MOUNT

FORMAT = 1
LOGS = "/v1/logs"
HOST = "/v1/host"
TASKS = "/v1/tasks"
FOLLOW = "/v1/follow"
"""A WebSocket that takes the query of LOGS, and sends each entry as JSON."""
SHELL = "/v1/shell"
"""A WebSocket. The operator sends {command, terminal}, and then bytes of input, {size} or {end}.
The host sends output, which begins with the byte 1 or 2 for its stream, and at last {status}."""
HEARTBEAT_SECONDS = 20
"""Gateways drop a connection that idles."""
MAX_LINES = 5000
MAX_BODY_BYTES = 64 * 1024

APPLIED_SPEC_FILE = f"{ETCD_MOUNT}/spec.json"

# systemd would take a wildcard for a pattern, a dash for an option and a number for a job.
_UNIT = re.compile(r"[A-Za-z][\w:.@-]{0,199}", re.ASCII)

CERTIFICATES = "/v1/certificates"
TAKE_UP_KEYS = "take-up-keys"


@dataclass(frozen=True, kw_only=True)
class LogQuery:
    lines: int
    unit: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.lines <= MAX_LINES:
            raise BadInputError(f"cannot show {self.lines} lines; ask for 0 to {MAX_LINES}")
        if self.unit is not None and not _UNIT.fullmatch(self.unit):
            raise BadInputError(f"{self.unit[:80]!r} is no unit's name; give one such as etcd")

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        if not re.fullmatch(r"[0-9]{1,9}", lines := query.get("lines", "")):
            raise BadInputError(f"lines is no number; ask for 0 to {MAX_LINES}")
        return cls(lines=int(lines), unit=query.get("unit"))

    def parameters(self) -> dict[str, str]:
        return {"lines": str(self.lines)} | ({"unit": self.unit} if self.unit else {})
