"""What every stack's turn in a rollout shares: its record, its voice and its updates."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from infra.errors import KubespokeError
from kubespoke.operations.changes.effect import Changes
from kubespoke.operations.rollout.health import Fault
from kubespoke.operations.rollout.interfaces import Event, RolloutContext
from kubespoke.operations.status.finding import some

State = Literal["done", "unchanged", "planned", "rolled-back", "failed", "stopped", "untouched"]


@dataclass(frozen=True)
class Outcome:
    stack: str
    state: State
    message: str = ""
    faults: tuple[Fault, ...] = ()

    @property
    def ok(self) -> bool:
        return self.state not in ("failed", "stopped")


class StackRun:
    def __init__(self, world: RolloutContext, name: str) -> None:
        self.world, self.name = world, name
        self.record = world.journal.read(name)

    def enter(self, stage: str, message: str = "", **details: Any) -> None:
        """Comes before each stage, which is where a stop takes effect."""
        self.world.clock.raise_if_stopped()
        self.world.audience.tell(Event(self.name, stage, message, details))

    def remember(self, **changes: object) -> None:
        if (record := self.record.but(**changes)) != self.record:
            self.world.journal.write(self.name, record)
            self.record = record

    def recover(self, stack: str) -> None:
        if stack not in self.record.updating or self.world.options.dry_run:
            return
        self.enter("resume", f"the last update of {stack} did not finish; refreshing its state")
        if unfinished := self.world.stacks.recover(stack):
            names = some([urn.rpartition("::")[2] for urn in unfinished])
            self.enter(
                "resume",
                f"it was creating {names}. etcd's and the monitor's are adopted, and the rest "
                "created again; if AWS says that one exists, delete the one that the last run left",
                unfinished=unfinished,
            )
        self._unmark(stack)

    def show(self, changes: Changes) -> None:
        lines = (f"{changes.stack}: {line}" for line in changes.lines())
        self.enter("plan", "\n".join(lines), plan=changes.as_json())

    def require_consent(self, planned: Iterable[Changes], of: str = "") -> None:
        name = of or self.name
        dangers = sorted({str(effect.danger) for each in planned for effect in each.dangers})
        question = f"The change of {name} {' and '.join(dangers)}. Go on?"
        if dangers and not self.world.audience.agrees(question, dangerous=True):
            raise KubespokeError(
                f"{name} was left alone, since its change {' and '.join(dangers)}; "
                "--yes agrees to that"
            )

    def up(self, stack: str, fleet: str) -> None:
        with self.updating(stack):
            self.world.stacks.up(stack, fleet)

    @contextmanager
    def updating(self, stack: str) -> Iterator[None]:
        """Only a kill, or an engine that failed, leaves the mark."""
        self.recover(stack)
        self.remember(updating=(*self.record.updating, stack))
        yield
        self._unmark(stack)

    def _unmark(self, stack: str) -> None:
        self.remember(updating=tuple(each for each in self.record.updating if each != stack))


def advance_hub(world: RolloutContext, name: str, fleet: str) -> Outcome:
    """It has no gate of its own. The first cluster's health, seen through it, is one."""
    turn = StackRun(world, name)
    if world.stacks.is_missing(name):
        if world.options.dry_run:
            return Outcome(name, "planned", "it would be founded")
        world.stacks.create(name)
    turn.recover(name)
    turn.enter("plan")
    turn.show(changes := world.stacks.preview(name, fleet))
    if not changes.steps:
        return Outcome(name, "unchanged")
    if world.options.dry_run:
        return Outcome(name, "planned")
    turn.require_consent([changes])
    turn.enter("up")
    turn.up(name, fleet)
    return Outcome(name, "done")
