"""A resource's life, as Terraform's plan and apply. Values come and go in Pulumi's form."""

import base64
from dataclasses import dataclass
from typing import Any

from infra.errors import KubespokeError
from sandbox.plugins.aws.catalog import Type
from sandbox.plugins.aws.diff import DERIVED, Change, changes
from sandbox.plugins.aws.proposal import propose
from sandbox.plugins.aws.schema import pulumi_path
from sandbox.plugins.aws.terraform import (
    Terraform,
    describe,
    errors,
    pack,
    steps,
    succeeded,
    unpack,
)
from sandbox.plugins.aws.values import PropertyError, to_pulumi, to_terraform
from sandbox.plugins.properties import Properties, format_path

PRIVATE = "__meta"
"""The output that keeps the provider's own notes, such as time-outs, between runs."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A step can fail and still leave a resource, so it may have both."""

    state: Properties | None
    problems: list[str]


@dataclass(frozen=True, kw_only=True)
class Resource:
    terraform: Terraform
    kind: Type

    def validate(self, inputs: Properties) -> list[PropertyError]:
        reply = self._call("ValidateResourceTypeConfig", config=self._pack(inputs))
        return [
            PropertyError(pulumi_path(self.kind.shape, steps(item.attribute)), describe(item))
            for item in errors(reply)
        ]

    def diff(self, state: Properties, inputs: Properties) -> list[Change]:
        return self._changes(state, inputs, self._plan(state, inputs))

    def preview(self, state: Properties | None, inputs: Properties) -> Outcome:
        plan = self._plan(state, inputs)
        return Outcome(state=self._state(plan.planned_state, plan.planned_private), problems=[])

    def apply(self, state: Properties | None, inputs: Properties) -> Outcome:
        plan = self._plan(state, inputs)
        if state is not None:
            found = self._changes(state, inputs, plan)
            if not found:
                return Outcome(state=state, problems=[])
            if forced := [format_path(change.path) for change in found if change.replaces]:
                raise KubespokeError(f"{', '.join(forced)} cannot be changed in place")
        reply = self._call(
            "ApplyResourceChange",
            prior_state=self._pack(state),
            planned_state=plan.planned_state,
            config=self._pack(inputs),
            planned_private=plan.planned_private,
            planned_identity=plan.planned_identity if plan.HasField("planned_identity") else None,
        )
        return Outcome(
            state=self._state(reply.new_state, reply.private),
            problems=[describe(item) for item in errors(reply)],
        )

    def delete(self, state: Properties) -> None:
        reply = self._call(
            "ApplyResourceChange",
            prior_state=self._pack(state),
            planned_state=pack(None),
            config=pack(None),
            planned_private=_private(state),
        )
        succeeded(reply)

    def read(self, state: Properties) -> Properties | None:
        """The state as it is now, or None if the resource is gone."""
        reply = self._call("ReadResource", current_state=self._pack(state), private=_private(state))
        return self._state(succeeded(reply).new_state, reply.private)

    def find(self, identifier: str) -> Properties | None:
        for found in succeeded(self._call("ImportResourceState", id=identifier)).imported_resources:
            if found.type_name == self.kind.name:
                return self.read(self._state(found.state, found.private) or {})
        return None

    def inputs_of(self, state: Properties) -> Properties:
        shape = self.kind.shape
        inputs: Properties = to_pulumi(shape, to_terraform(shape, state), inputs_only=True)
        return {key: value for key, value in inputs.items() if key not in DERIVED}

    def _plan(self, state: Properties | None, inputs: Properties) -> Any:
        shape = self.kind.shape
        prior, config = to_terraform(shape, state), to_terraform(shape, inputs)
        reply = self._call(
            "PlanResourceChange",
            prior_state=pack(prior),
            proposed_new_state=pack(propose(shape, prior, config)),
            config=pack(config),
            prior_private=_private(state),
        )
        return succeeded(reply)

    def _changes(self, state: Properties, inputs: Properties, plan: Any) -> list[Change]:
        shape = self.kind.shape
        forced = [pulumi_path(shape, steps(path)) for path in plan.requires_replace]
        return changes(shape, state, to_pulumi(shape, unpack(plan.planned_state)), inputs, forced)

    def _call(self, method: str, **fields: Any) -> Any:
        return self.terraform.call(method, type_name=self.kind.name, **fields)

    def _pack(self, properties: Properties | None) -> dict[str, bytes]:
        return pack(to_terraform(self.kind.shape, properties))

    def _state(self, value: Any, private: bytes) -> Properties | None:
        state: Properties | None = to_pulumi(self.kind.shape, unpack(value))
        if state is not None and private:
            state[PRIVATE] = base64.b64encode(private).decode()
        return state


def _private(state: Properties | None) -> bytes:
    return base64.b64decode((state or {}).get(PRIVATE, ""))
