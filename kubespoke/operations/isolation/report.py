"""What the analysis found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

HUB = "hub"
"""In a case, the hub. No cluster may have this name."""

Verdict = Literal["open", "exposed", "unproven", "unreachable", "absent"]
WORST_FIRST: tuple[Verdict, ...] = ("open", "exposed", "unproven", "unreachable", "absent")
Check = Literal["isolation", "api", "etcd", "into_hub", "up"]


class Cause(NamedTuple):
    kind: str
    text: str
    fix: str
    resources: tuple[str, ...] = ()


class Case(NamedTuple):
    """One check that fails, from one place to another, for one cause."""

    cause: Cause
    check: Check
    source: str
    target: str
    verdict: Verdict
    ports: tuple[str, ...] = ()
    stopped_by: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How a cluster stands with the hub. None is for what was not examined."""

    vpc: str | None
    in_fleet_file: bool
    api: str | None = None
    etcd: str | None = None
    into_hub: str | None = None


@dataclass(frozen=True, kw_only=True)
class Report:
    fleet: str
    matrix: Mapping[str, Mapping[str, str]]
    """From, to, verdict."""
    clusters: Mapping[str, Standing]
    findings: Mapping[Cause, list[Case]]

    @property
    def ok(self) -> bool:
        return not self.findings

    def as_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "fleet": self.fleet,
            "matrix": self.matrix,
            "clusters": {name: vars(standing) for name, standing in self.clusters.items()},
            "findings": [
                {
                    "kind": cause.kind,
                    "cause": cause.text,
                    "fix": cause.fix,
                    "resources": list(cause.resources),
                    "cases": list(map(_case, cases)),
                }
                for cause, cases in self.findings.items()
            ],
        }


def worst(cases: Iterable[Case], otherwise: str) -> str:
    verdicts = {case.verdict for case in cases}
    return next((verdict for verdict in WORST_FIRST if verdict in verdicts), otherwise)


def _case(case: Case) -> dict[str, Any]:
    return {
        "check": case.check,
        "from": case.source,
        "to": case.target,
        "verdict": case.verdict,
        "ports": list(case.ports),
        "stopped_by": list(case.stopped_by),
    }
