"""What one secret holds, and how each stage of a rotation changes it. It is pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from infra.errors import BadInputError


class Stage(StrEnum):
    """In order. Hosts at neighbouring stages work together, so a rotation moves by one."""

    CANCEL = "cancel"
    TRUST = "trust"
    USE = "use"
    DROP = "drop"

    @property
    def is_final(self) -> bool:
        return self in (Stage.CANCEL, Stage.DROP)


@dataclass(frozen=True, kw_only=True, repr=False)
class Key:
    id: str
    secret: str
    certificate: str = ""


@dataclass(frozen=True, kw_only=True)
class Rotation:
    old: str
    new: str
    stage: Stage
    reached: Stage
    """The last stage that every host reached. A rotation begins as if it had been cancelled."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Ring:
    keys: list[Key]
    """All are trusted, and the first is used."""
    dropped: list[Key] = field(default_factory=list)
    """No host has these. They are the way back."""
    bridges: Mapping[str, str] = field(default_factory=dict)
    """By id, a CA's certificate as signed by the one that it followed."""
    rotation: Rotation | None = None

    @classmethod
    def parse(cls, stored: Mapping[str, Any]) -> Self:
        rotation = stored.get("rotation")
        stages = {part: Stage(rotation[part]) for part in ("stage", "reached")} if rotation else {}
        return cls(
            keys=[Key(**key) for key in stored["keys"]],
            dropped=[Key(**key) for key in stored.get("dropped", ())],
            bridges=stored.get("bridges", {}),
            rotation=Rotation(**rotation | stages) if rotation else None,
        )

    @property
    def ids(self) -> list[str]:
        return [key.id for key in self.keys]

    def key(self, key_id: str) -> Key:
        return next(key for key in (*self.keys, *self.dropped) if key.id == key_id)

    def begins(self, stage: Stage) -> bool:
        return stage is Stage.TRUST and (self.rotation is None or self.rotation.stage.is_final)

    def check_move(self, stage: Stage) -> None:
        if self.begins(stage):
            return
        now = self.rotation.stage if self.rotation else None
        order = list(Stage)
        if now is None or (now is Stage.CANCEL and stage is not now):
            raise BadInputError("no rotation of this key is under way; begin with the stage trust")
        if abs(distance := order.index(stage) - order.index(now)) > 1:
            step = order[order.index(now) + (1 if distance > 0 else -1)]
            raise BadInputError(f"this key is at the stage {now}; go to {step} before {stage}")

    def begin(self, new: Key, *, keep_dropped: bool) -> Self:
        old, *kept = self.keys
        return replace(
            self,
            keys=[old, new, *kept],
            dropped=self.dropped if keep_dropped else [],
            bridges={key: bridge for key, bridge in self.bridges.items() if key == old.id},
            rotation=Rotation(old=old.id, new=new.id, stage=Stage.TRUST, reached=Stage.CANCEL),
        )

    def at(self, stage: Stage, needed: Collection[str] = ()) -> Self:
        """A final stage leaves one key, and after it those that are `needed` for reading."""
        assert self.rotation
        old, new = self.rotation.old, self.rotation.new
        leading = {
            Stage.CANCEL: [old],
            Stage.TRUST: [old, new],
            Stage.USE: [new, old],
            Stage.DROP: [new],
        }[stage]
        moved = self._listing([*leading, *(needed if stage.is_final else self.ids)])
        return replace(moved, rotation=replace(self.rotation, stage=stage))

    def taken_up(self) -> Self:
        assert self.rotation
        return replace(self, rotation=replace(self.rotation, reached=self.rotation.stage))

    def reviving(self, ids: Collection[str]) -> Self:
        return self._listing([*self.ids, *ids])

    def _listing(self, ids: list[str]) -> Self:
        known = {key.id: key for key in (*self.keys, *self.dropped)}
        keys = [known.pop(key_id) for key_id in dict.fromkeys(ids) if key_id in known]
        return replace(self, keys=keys, dropped=list(known.values()))
