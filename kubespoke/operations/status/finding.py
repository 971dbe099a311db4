"""One thing that is wrong, or worth knowing."""

from dataclasses import dataclass
from typing import Literal

_UNDER_WAY = ("refreshing", "server-starting", "server-leaving", "outdated-template", "behind-spec")


@dataclass(frozen=True)
class Finding:
    severity: Literal["problem", "notice"]
    part: str
    """`cluster`, `etcd`, `nodes`, or another role's name."""
    code: str
    """For programs. docs/status.md lists them, and they stay."""
    message: str
    fix: str | None = None

    @property
    def under_way(self) -> bool:
        """Hosts are coming or going, or have yet to take up their spec."""
        return self.code in _UNDER_WAY
