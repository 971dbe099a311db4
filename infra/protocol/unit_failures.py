"""What is wrong with a host's units, with the last error that each logged."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from infra.plan.spec import BOOT_UNIT
from infra.protocol.channel import LogQuery

_MOST = 3
_LINES = 40
# As cobra and Go end a process, and then klog's errors. What follows them is only the unwinding.
_MOST_SEVERE_FIRST = (r"Error: |panic: |F\d{4} ", r"E\d{4} ", r".")
_KLOG_HEADER = re.compile(r"^[IWEF]\d{4} [^\]]*\] ")


@dataclass(frozen=True, kw_only=True)
class UnitFailure:
    unit: str
    state: str
    restarts: int
    said: str

    @property
    def running(self) -> bool:
        """One that keeps failing also runs, for a moment at a time."""
        return self.state == "active"

    def __str__(self) -> str:
        how = f"has restarted {self.restarts} times" if self.restarts > 1 else "has restarted"
        how = (
            how if self.restarts and self.state in ("active", "activating") else f"is {self.state}"
        )
        return f"{self.unit} {how}" + (f": {self.said}" if self.said else "")


def failed_units(read: Callable[[LogQuery], Mapping[str, Any]]) -> tuple[UnitFailure, ...]:
    """Of the units that do not run or have restarted, in the order in which they start."""
    units = read(LogQuery(lines=0))["units"]
    down = [unit for unit in units if unit["state"] != "active"][:_MOST]
    # A boot that has ended well has nothing to tell, however many tries it took.
    restarted = [unit for unit in units if unit["restarts"] and unit["name"] != BOOT_UNIT][:_MOST]
    return tuple(
        UnitFailure(
            unit=unit["name"],
            state=unit["state"],
            restarts=unit["restarts"],
            said=last_error(read(LogQuery(lines=_LINES, unit=unit["name"]))["journal"]),
        )
        for unit in units
        if unit in down + restarted
    )


def last_error(journal: Sequence[Mapping[str, str]]) -> str:
    lines = [entry["message"] for entry in reversed(journal) if entry["source"] != "systemd"]
    found = (line for start in _MOST_SEVERE_FIRST for line in lines if re.match(start, line))
    return _KLOG_HEADER.sub("", next(found, ""))[:400]
