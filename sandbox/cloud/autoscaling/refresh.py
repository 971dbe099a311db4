"""An instance refresh: which instances it has yet to replace, and how it is going."""

import uuid
from dataclasses import dataclass, field

from sandbox.cloud.autoscaling.member import Member
from sandbox.cloud.autoscaling.model import Percentages, Template

REFRESH_RETRY_SECONDS = 60
"""How long a refresh goes on without progress after a replacement fails. AWS tries for an hour."""


@dataclass(kw_only=True)
class Refresh:
    percentages: Percentages
    warmup: int
    skip_matching: bool = False
    protected_instances: str = "Wait"
    template: Template | None = None
    """That of the desired configuration, which the group adopts only on success."""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    status: str = "Pending"
    reason: str | None = None
    started: float | None = None
    ended: float | None = None
    outdated: set[str] = field(default_factory=set)
    total: int = 0
    remaining: int = 0
    _setback: str = ""
    _gives_up_at: float | None = None

    @property
    def percentage(self) -> int:
        if not self.total:
            return 100 if self.status == "Successful" else 0
        return 100 * (self.total - self.remaining) // self.total

    def begin(self, now: float, members: list[Member], template: Template) -> None:
        self.outdated = {
            member.id
            for member in members
            if not (self.skip_matching and member.template == template)
            and not (member.protected and self.protected_instances == "Ignore")
        }
        self.total = self.remaining = len(self.outdated)
        self.status, self.started = "InProgress", now

    def replaces(self, member: Member) -> bool:
        held = member.protected and self.protected_instances == "Wait"
        return member.id in self.outdated and not held

    def launched(self, member: Member) -> bool:
        return self.started is not None and member.activities[0].started >= self.started

    def suffer(self, now: float, setback: str) -> None:
        self._setback = setback
        self._gives_up_at = self._gives_up_at or now + REFRESH_RETRY_SECONDS

    def review(self, now: float, members: list[Member], unready: list[Member], short: int) -> None:
        """`short` is how many ready, up-to-date instances the group still lacks."""
        old = [member for member in members if member.id in self.outdated]
        if (remaining := min(short, self.total)) < self.remaining:
            self._gives_up_at = None
        self.remaining = remaining
        if not old and not short:
            self.end(now, "Successful")
        elif self._gives_up_at and now >= self._gives_up_at:
            self.end(now, "Failed", f"The refresh stopped making progress. {self._setback}")
        elif unready:
            warming = unready[0].state == "InService"
            self.reason = (
                f"Waiting for instances to {'warm up' if warming else 'get into service'}"
                f" before continuing. For example: {unready[0].id}."
            )
        elif held := [member for member in old if not (member.leaving or self.replaces(member))]:
            self.reason = f"{held[0].id} is protected from scale in."
            self.suffer(now, self.reason)
        else:
            self.reason = f"Waiting for {old[0].id} to terminate." if old else self._setback

    def end(self, now: float, status: str, reason: str | None = None) -> None:
        self.ended, self.status, self.reason = now, status, reason
