"""What a change does to a running fleet."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from kubespoke.operations.changes.steps import Step

Danger = Literal["loses data", "cuts access", "ends pods"]

DONE = {
    "create": "created",
    "update": "updated",
    "replace": "replaced",
    "delete": "deleted",
    "import": "adopted",
}
_CAUSES = 6


@dataclass(frozen=True)
class Effect:
    code: str
    """For programs. docs/rollouts.md lists them, and they stay."""
    message: str
    danger: Danger | None = None

    def __str__(self) -> str:
        return f"{self.danger.upper()}: {self.message}" if self.danger else self.message


@dataclass(frozen=True, kw_only=True)
class Changes:
    stack: str
    steps: tuple[Step, ...] = ()
    effects: tuple[Effect, ...] = ()
    etcd_behind: frozenset[str] = frozenset()
    """The members that an update leaves to `etcd roll`."""

    @property
    def dangers(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.danger]

    def lines(self) -> Iterator[str]:
        if not self.effects:
            yield "nothing changes"
        yield from map(str, self.effects)

    def as_json(self) -> dict[str, Any]:
        return {
            "stack": self.stack,
            "changes": bool(self.steps),
            "dangerous": bool(self.dangers),
            "effects": list(map(asdict, self.effects)),
            "steps": [
                {key: getattr(step, key) for key in ("op", "urn", "keys", "drifted", "retained")}
                for step in self.steps
            ],
        }


def because(causes: Iterable[str]) -> str:
    """In brackets, to end a message with."""
    unique = list(dict.fromkeys(causes))
    if len(unique) > _CAUSES:
        unique[_CAUSES:] = [f"{len(unique) - _CAUSES} more"]
    return f" ({'; '.join(unique)})" if unique else ""


def moved(what: str, old: object, new: object) -> Iterator[str]:
    """A cause, if the two differ."""
    if old != new:
        yield f"{what}: {_shown(old)} → {_shown(new)}"


def _shown(value: object) -> str:
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
