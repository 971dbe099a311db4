"""What a stack's state held when an update began, for the guards to compare the fleet file with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import pulumi

from infra.fleet.settings import OUTPUT

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Deployed:
    resources: Mapping[str, Values] = field(default_factory=dict)
    """Each one's properties, by URN."""
    settings: str | None = None
    """Those of the last update that succeeded. The hub has none."""

    @classmethod
    def read(cls) -> Self:
        """In the program. A StackReference would give only the stack's outputs, and too late."""
        stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
        # The engine crashes if asked for the resources of a stack that has no state yet, which an
        # update gives it at once. A preview knows of a state only by its outputs.
        if pulumi.runtime.is_dry_run() and not _ask_engine("readStackOutputs", name=stack):
            return cls()
        found = _ask_engine("readStackResourceOutputs", stackName=stack)
        resources = {urn: each.get("outputs", {}) for urn, each in found.items()}
        roots = cls(resources).of("pulumi:pulumi:Stack").values()
        return cls(resources, next((root.get(OUTPUT) for root in roots), None))

    def of(self, kind: str) -> dict[str, Values]:
        """By name. `kind` is the end of a URN's chain of types, such as `:Vpc$aws:ec2/vpc:Vpc`."""
        split = ((urn.split("::", 3), values) for urn, values in self.resources.items())
        return {name: values for (_, _, types, name), values in split if types.endswith(kind)}


def _ask_engine(function: str, **arguments: str) -> Values:
    answer = pulumi.runtime.invoke(f"pulumi:pulumi:{function}", arguments).value
    return dict((answer or {}).get("outputs", {}))  # a user's own mocks answer with nothing
