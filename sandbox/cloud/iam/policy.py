"""IAM's evaluation of policies, within one account. It knows nothing of moto or of HTTP.

What it does not understand never allows, and counts as a match in a statement that denies.
"""

import functools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sandbox.cloud.iam.conditions import Context, NotUnderstoodError, fill, hold, like, listed

UNKNOWN = "(unknown)"
"""In place of an operation or a resource that the sandbox cannot name."""

Statement = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Caller:
    name: str
    principals: Sequence[tuple[str, str]] = ()
    """How a resource's policy can name the caller, such as `("AWS", its role's ARN)`."""
    account: str | None = None
    policies: Sequence[str] = ()
    limits: Sequence[str] = ()
    """A permissions boundary and a session's policy, each of which must also allow the call."""
    context: Context = field(default_factory=dict)


ANONYMOUS = Caller(name="anonymous")


@dataclass(frozen=True)
class Need:
    """One permission that a call takes."""

    action: str
    resource: str = "*"
    context: Context = field(default_factory=dict)
    policy: str | None = None
    """The resource's own."""
    is_trust: bool = False
    """A role's trust policy has to agree, whatever the caller's own policies say."""


def why_denied(caller: Caller, need: Need) -> str | None:
    trial = _Trial(need, {**caller.context, **need.context})
    own = trial.effects(s for policy in caller.policies for s in statements(policy))
    limits = [trial.effects(statements(policy)) for policy in caller.limits]
    theirs = statements(need.policy or "{}")
    direct = trial.effects(s for s in theirs if _names(s, caller.principals))
    # A policy that names the whole account leaves the choice to the caller's own policies.
    account = [("AWS", caller.account), ("AWS", f"arn:aws:iam::{caller.account}:root")]
    delegated = trial.effects(s for s in theirs if caller.account and _names(s, account))

    if "Deny" in own.union(direct, delegated, *limits):
        reason = "with an explicit deny in a policy"
    elif need.is_trust and not (direct or delegated):
        reason = f"because no role trust policy allows the {need.action} action"
    elif not (own or direct):
        kind = "identity" if caller.account else "resource"
        reason = f"because no {kind}-based policy allows the {need.action} action"
    elif not all(limits):
        reason = f"because a permissions boundary or session policy lacks the {need.action} action"
    else:
        return None
    doubts = "".join(f"; the sandbox does not understand {each}" for each in sorted(trial.doubts))
    return reason + doubts


@functools.lru_cache(1024)
def statements(policy: str) -> list[Statement]:
    return listed(json.loads(policy).get("Statement", []))


@dataclass
class _Trial:
    need: Need
    context: Context
    doubts: set[str] = field(default_factory=set)

    def effects(self, among: Iterable[Statement]) -> set[str]:
        return {statement["Effect"] for statement in among if self._applies(statement)}

    def _applies(self, statement: Statement) -> bool:
        try:
            if "NotPrincipal" in statement:
                raise NotUnderstoodError("NotPrincipal")
            return (
                self._covers(statement, "Action", self.need.action.lower())
                and self._covers(statement, "Resource", self.need.resource)
                and hold(statement.get("Condition", {}), self.context)
            )
        except NotUnderstoodError as error:
            self.doubts.add(str(error))
            return bool(statement["Effect"] == "Deny")

    def _covers(self, statement: Statement, element: str, value: str) -> bool:
        negated = f"Not{element}" in statement
        patterns = listed(statement.get(f"Not{element}" if negated else element, "*"))
        if element == "Action":
            patterns = [pattern.lower() for pattern in patterns]
        if not value.endswith(UNKNOWN):
            return any(like(value, each) for each in fill(patterns, self.context)) != negated
        known = value.removesuffix(UNKNOWN)
        if {"*", f"{known}*"}.intersection(patterns):
            return not negated
        if any(pattern.startswith(known) for pattern in patterns):
            raise NotUnderstoodError(f"which {element.lower()} this call takes")
        return negated


def _names(statement: Statement, principals: Iterable[tuple[str, str | None]]) -> bool:
    named = statement.get("Principal", "*")
    if named == "*" or "*" in listed(named.get("AWS")):
        return True
    return any(name in listed(named.get(kind, [])) for kind, name in principals)
