"""What a group is told, what it records, and what it needs of the account."""

import math
import uuid
from dataclasses import dataclass, field
from typing import Protocol

LAUNCHING = "autoscaling:EC2_INSTANCE_LAUNCHING"
TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"


class LaunchError(Exception):
    pass


@dataclass(frozen=True)
class Template:
    id: str
    name: str
    version: str
    """A number: `$Latest` and `$Default` are resolved."""


@dataclass(frozen=True, kw_only=True)
class Hook:
    name: str
    transition: str
    timeout: int
    default_result: str

    @property
    def global_timeout(self) -> int:
        """No heartbeat holds an instance for longer."""
        return min(100 * self.timeout, 48 * 3600)


@dataclass(frozen=True)
class Percentages:
    """How much of the desired capacity stays, and how much may exist, during replacements."""

    least: int
    most: int

    def of(self, desired: int) -> tuple[int, int]:
        """Where rounding leaves no room, one instance is replaced at a time."""
        floor, ceiling = (math.ceil(desired * each / 100) for each in (self.least, self.most))
        if floor < ceiling or not desired:
            return floor, ceiling
        return (floor - 1, ceiling) if self.least < 100 else (floor, ceiling + 1)


TERMINATE_AND_LAUNCH = Percentages(0, 100)


@dataclass(frozen=True, kw_only=True)
class Settings:
    desired: int
    template: Template
    hooks: tuple[Hook, ...] = ()
    checks_balancer: bool = False
    grace_period: int = 0
    warmup: int = 0
    policy: Percentages = TERMINATE_AND_LAUNCH
    protects_new: bool = False
    suspended: frozenset[str] = frozenset()


@dataclass(kw_only=True)
class Activity:
    description: str
    cause: str
    started: float
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    status: str = "InProgress"
    message: str | None = None
    ended: float | None = None

    def end(self, now: float, status: str, message: str | None = None) -> None:
        self.ended, self.status, self.message = now, status, message


class Cloud(Protocol):
    """EC2 and the target groups, as one group sees them."""

    def launch(self, template: Template) -> tuple[str, str]:
        """Gives the instance's id and zone, or raises LaunchError."""

    def terminate(self, instance: str) -> None: ...
    def is_running(self, instance: str) -> bool: ...
    def is_impaired(self, instance: str) -> bool: ...
    def register(self, instance: str) -> None: ...
    def deregister(self, instance: str) -> None: ...
    def target_states(self, instance: str) -> set[str]: ...
    def adopt(self, template: Template) -> None:
        """Makes it the group's own template."""
