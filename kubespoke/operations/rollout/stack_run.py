"""What every stack's turn in a rollout shares: its record, its voice and its updates."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from infra.errors import KubespokeError
from kubespoke.operations.changes.effect import Changes
from kubespoke.operations.phrases import some
from kubespoke.operations.rollout.health import Fault
from kubespoke.operations.rollout.interfaces import Event, RolloutContext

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
    def __init__(self, context: RolloutContext, name: str) -> None:
        self.context, self.name = context, name
        self.record = context.journal.read(name)

    def enter(self, stage: str, message: str = "", **details: Any) -> None:
        """Comes before each stage, which is where a stop takes effect."""
        self.context.clock.raise_if_stopped()
        self.context.reporter.tell(Event(self.name, stage, message, details))

    def remember(self, **changes: object) -> None:
        if (record := self.record.but(**changes)) != self.record:
            self.context.journal.write(self.name, record)
            self.record = record

    def recover(self, stack: str) -> None:
        if stack not in self.record.updating or self.context.options.dry_run:
            return
        self.enter("resume", f"the last update of {stack} did not finish; refreshing its state")
        if unfinished := self.context.stacks.recover(stack):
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
        if dangers and not self.context.reporter.agrees(question, dangerous=True):
            raise KubespokeError(
                f"{name} was left alone, since its change {' and '.join(dangers)}; "
                "--yes agrees to that"
            )

    def up(self, stack: str, fleet: str) -> None:
        with self.updating(stack):
            self.context.stacks.up(stack, fleet)

    @contextmanager
    def updating(self, stack: str) -> Iterator[None]:
        """Only a kill, or an engine that failed, leaves the mark."""
        self.recover(stack)
        self.remember(updating=(*self.record.updating, stack))
        yield
        self._unmark(stack)

    def _unmark(self, stack: str) -> None:
        self.remember(updating=tuple(each for each in self.record.updating if each != stack))


def advance_hub(context: RolloutContext, name: str, fleet: str) -> Outcome:
    """It has no gate of its own. The first cluster's health, seen through it, is one."""
    run = StackRun(context, name)
    if context.stacks.is_missing(name):
        if context.options.dry_run:
            return Outcome(name, "planned", "it would be created")
        context.stacks.create(name)
    run.recover(name)
    run.enter("plan")
    run.show(changes := context.stacks.preview(name, fleet))
    if not changes.steps:
        return Outcome(name, "unchanged")
    if context.options.dry_run:
        return Outcome(name, "planned")
    run.require_consent([changes])
    run.enter("up")
    run.up(name, fleet)
    return Outcome(name, "done")
