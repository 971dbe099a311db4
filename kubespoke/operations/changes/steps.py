"""The steps of a preview, beside the state that it started from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Op = Literal["create", "update", "replace", "delete", "import"]
Values = Mapping[str, Any]

_COMPONENT = "kubespoke:index:"
# A replacement comes as three steps. Alone, the last of them is left from an update that failed.
_OPS: dict[str, Op] = {
    "delete-replaced": "delete",
    "create": "create",
    "update": "update",
    "delete": "delete",
    "replace": "replace",
    "import": "import",
    "import-replacement": "import",
}


@dataclass(frozen=True, kw_only=True)
class Step:
    op: Op
    urn: str
    old: Values = field(default_factory=dict)
    new: Values = field(default_factory=dict)
    keys: tuple[str, ...] = ()
    """The inputs that differ."""
    drifted: bool = False
    """It undoes what was done outside Pulumi."""
    retained: bool = False
    """A deletion that only drops it from the state."""

    @property
    def name(self) -> str:
        return self.urn.split("::", 3)[3]

    @property
    def kind(self) -> str:
        """Such as `Volume`."""
        return self._types[-1].rpartition(":")[2]

    @property
    def package(self) -> str:
        """Such as `aws:ec2clientvpn`."""
        return self._types[-1].rpartition(":")[0].partition("/")[0]

    @property
    def owner(self) -> str:
        """The kind of the component that made it."""
        return self._types[-2].removeprefix(_COMPONENT) if self._types[:-1] else ""

    @property
    def real(self) -> bool:
        """It exists outside Pulumi's state, as components and providers do not."""
        return self.package.startswith(("aws", "kubernetes"))

    @property
    def removes(self) -> bool:
        return self.op in ("delete", "replace") and not self.retained

    def changes(self, key: str) -> bool:
        """By the provider's word if it gave one, since a refresh can respell the old inputs."""
        differs = key in self.keys if self.keys else self.old.get(key) != self.new.get(key)
        return differs and self.op in ("update", "replace")

    @property
    def _types(self) -> list[str]:
        return self.urn.split("::", 3)[2].split("$")


def steps_of(events: Iterable[Any], saved: Mapping[str, Values], *, refreshed: bool) -> list[Step]:
    """From the engine's step events. `saved` has each resource's inputs in the stored state."""
    steps: dict[str, Step] = {}
    for event in events:
        op = _OPS.get(event.op.value)
        if op is None or (op == "delete" and event.urn in steps):
            continue
        if event.urn in steps and steps[event.urn].op == "import":
            continue  # what it replaces is a host that is gone already
        old, new = ((side and side.inputs) or {} for side in (event.old, event.new))
        keys = tuple(event.diffs or ())
        # A difference that the program did not ask for can only have come with the refresh.
        before = saved.get(event.urn)
        asked = [key for key in keys if key in old or key in new] or {*(before or ()), *new}
        unasked = before is not None and (
            op == "create" or all(before.get(key) == new.get(key) for key in asked)
        )
        drifted = refreshed and op not in ("delete", "import") and unasked
        retained = op == "delete" and bool(event.old.retain_on_delete)
        steps[event.urn] = Step(
            op=op, urn=event.urn, old=old, new=new, keys=keys, drifted=drifted, retained=retained
        )
    return sorted(steps.values(), key=lambda step: step.urn)
