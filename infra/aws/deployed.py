"""What a stack's state held when an update began, for the guards to compare the fleet file with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import pulumi

from infra.errors import BadInputError
from infra.fleet.settings import OUTPUT, is_settings
from infra.plan.names import CLUSTER_TAG
from infra.waiting import retry

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Deployed:
    resources: Mapping[str, Values] = field(default_factory=dict)
    """Each one's properties, by URN."""
    settings: str | None = None
    """Those of the last update that succeeded. The hub has none."""

    @staticmethod
    def read() -> "Deployed":
        """In the program. However often it is called, the engine is asked once in each run."""
        return _read(pulumi.runtime.get_root_resource())

    def of(self, kind: str) -> dict[str, Values]:
        """By name. `kind` is the end of a URN's chain of types, such as `:Vpc$aws:ec2/vpc:Vpc`."""
        split = ((urn.split("::", 3), values) for urn, values in self.resources.items())
        return {name: values for (_, _, types, name), values in split if types.endswith(kind)}

    def of_cluster(self, cluster: str) -> "Deployed":
        """Without the hub and the other clusters that a user's own program may have beside it."""
        resources = {
            urn: values
            for urn, values in self.resources.items()
            if "kubespoke:index:Hub$" not in urn and _cluster_of(values) in (None, cluster)
        }
        return Deployed(resources, self.settings)


def refuse(reasons: Iterable[str]) -> None:
    """How a guard stops an update, if it has any reason to."""
    if lines := list(dict.fromkeys(reasons)):
        raise BadInputError("\n  ".join(["refused; nothing was changed:", *lines]))


def _cluster_of(values: Values) -> str | None:
    tags = values.get("tags")
    return tags.get(CLUSTER_TAG) if isinstance(tags, Mapping) else None


@lru_cache(maxsize=1)
def _read(_run: pulumi.Resource | None) -> Deployed:
    """A StackReference would give only the stack's outputs, and too late."""
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    # The engine crashes if asked for the resources of a stack that has no state yet, which an
    # update gives it at once. A preview knows of a state only by its outputs.
    if pulumi.runtime.is_dry_run() and not _ask_engine("readStackOutputs", name=stack):
        return Deployed()
    found = _ask_engine("readStackResourceOutputs", stackName=stack)
    resources = {urn: each.get("outputs", {}) for urn, each in found.items()}
    outputs = (root.get(OUTPUT) for root in Deployed(resources).of("pulumi:pulumi:Stack").values())
    return Deployed(resources, next(filter(is_settings, outputs), None))


def _ask_engine(function: str, **arguments: str) -> Values:
    invoke = partial(pulumi.runtime.invoke, f"pulumi:pulumi:{function}", arguments)
    # With a file:// backend the engine may read the state just as it writes it, and find half.
    answer = retry(invoke, Exception, seconds=3, interval=0.2).value
    return dict((answer or {}).get("outputs", {}))  # a user's own mocks answer with nothing
