"""What only the supervisor can see, as it last told the account: probes, faults and routes."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from typing import Any

PATH = "/_sandbox/observations"

STATUS_CHECK_SECONDS = 30
"""How long a host hangs before it counts as impaired. AWS takes some minutes."""


@dataclass
class Observations:
    probes: dict[str, dict[str, str]] = field(default_factory=dict)
    """`initial`, `healthy` or `unhealthy`, by target group and target."""
    unhealthy_since: dict[tuple[str, str], float] = field(default_factory=dict)
    frozen_since: dict[str, float] = field(default_factory=dict)
    lost_zones: frozenset[str] = frozenset()
    s3_only: tuple[IPv4Network, ...] = ()
    """The callers whose routes lead to S3's gateway endpoint, and to no working NAT gateway."""

    def take(self, report: dict[str, Any], now: float) -> None:
        self.probes = report["probes"]
        self.unhealthy_since = {
            (group, id_): self.unhealthy_since.get((group, id_), now)
            for group, verdicts in self.probes.items()
            for id_, verdict in verdicts.items()
            if verdict == "unhealthy"
        }
        self.frozen_since = {id_: self.frozen_since.get(id_, now) for id_ in report["frozen"]}
        self.lost_zones = frozenset(report.get("lost_zones", ()))
        self.s3_only = tuple(map(IPv4Network, report.get("s3_only", ())))

    def reaches_only_s3(self, address: str) -> bool:
        return any(IPv4Address(address) in block for block in self.s3_only)

    def is_impaired(self, instance: str, now: float) -> bool:
        return now >= self.frozen_since.get(instance, now) + STATUS_CHECK_SECONDS


OBSERVED = Observations()
