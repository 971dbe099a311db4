"""What a smoke test saw."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Check(NamedTuple):
    name: str
    verdict: Literal["passed", "failed", "skipped"]
    detail: str


@dataclass(frozen=True, kw_only=True)
class SmokeReport:
    cluster: str
    checks: tuple[Check, ...]
    """They stop at the first that does not pass."""

    @property
    def ok(self) -> bool:
        return all(check.verdict != "failed" for check in self.checks)

    def as_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "checks": [check._asdict() for check in self.checks]}

    def lines(self) -> Iterator[str]:
        yield f"Smoke test of {self.cluster}"
        for check in self.checks:
            yield f"  {check.verdict:<8} {check.name:<12} {check.detail}"
