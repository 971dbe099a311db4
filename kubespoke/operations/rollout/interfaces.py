"""All that a rollout's decisions need of the world. Unit tests replace it."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from kubespoke.operations.changes.effect import Changes
from kubespoke.operations.rollout.health import ClusterHealth, Timeouts
from kubespoke.operations.rollout.record import Record, Settings


class StoppedError(Exception):
    """The operator has asked us to stop. It is no failure, so nothing is taken back."""


@dataclass(frozen=True, kw_only=True)
class Options:
    dry_run: bool = False
    create: bool = False
    refresh: bool = False
    keep: bool = False
    downtime: bool = False
    approve: bool = False
    parallel: int = 1
    soak: float | None = None


@dataclass(frozen=True)
class Event:
    stack: str
    stage: str
    message: str = ""
    details: Mapping[str, Any] = field(default_factory=dict)


class RolloutReporter(Protocol):
    def tell(self, event: Event) -> None: ...

    def progress(self, stack: str, line: str) -> None:
        """What passes, and needs no place in a log."""

    def agrees(self, question: str, *, dangerous: bool) -> bool: ...


class Clock(Protocol):
    def now(self) -> float: ...

    def sleep(self, seconds: float) -> None:
        """Raises StoppedError once a stop has been asked for."""

    def raise_if_stopped(self) -> None: ...


class Journal(Protocol):
    def read(self, stack: str) -> Record: ...

    def write(self, stack: str, record: Record) -> None: ...


class Stacks(Protocol):
    """`fleet` is the text of a fleet file."""

    def is_missing(self, stack: str) -> bool:
        """Or empty, as it was when the rollout began."""

    def create(self, stack: str) -> None: ...

    def recover(self, stack: str) -> tuple[str, ...]:
        """As `Engine.recover`."""

    def preview(self, stack: str, fleet: str) -> Changes:
        """Raises BadInputError if a guard refuses the change."""

    def up(self, stack: str, fleet: str) -> None: ...


class Cluster(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def wanted(self) -> Settings:
        """What the fleet file says."""

    def held(self) -> AbstractContextManager[object]:
        """Keeps other operators' careful work off it."""

    def deployed(self) -> Settings | None:
        """What its stacks last applied, if they say. Its etcd version is left empty."""

    def ways_back(self, good: Settings) -> list[Settings]:
        """What a failed change may return to unasked: `good`, then only its harmless keys."""

    def timeouts(self, settings: Settings) -> Timeouts: ...

    def lone_members(self, settings: Settings) -> frozenset[str]:
        """The etcd members that are a whole etcd cluster."""

    def health(self, settings: Settings) -> ClusterHealth: ...

    def back_up(self, settings: Settings) -> str: ...

    def roll_etcd(self, settings: Settings) -> list[str]: ...

    def smoke_test(self, settings: Settings) -> str | None:
        """What failed."""


@dataclass(frozen=True, kw_only=True)
class RolloutContext:
    stacks: Stacks
    journal: Journal
    clock: Clock
    reporter: RolloutReporter
    options: Options
