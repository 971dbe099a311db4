"""Auto-naming: a resource that is given no name gets its Pulumi name and a random suffix."""

import hashlib
import secrets
from dataclasses import dataclass

from sandbox.plugins.aws.catalog import Type
from sandbox.plugins.aws.values import PropertyError
from sandbox.plugins.properties import Properties

DEFAULTS = "__defaults"
"""Lists the inputs that the plugin chose, and not the program."""

SUFFIX_LENGTH = 7


@dataclass(frozen=True, kw_only=True)
class Rule:
    key: str = "name"
    limit: int = 255
    lower_case: bool = False


RULES = {
    "aws_iam_instance_profile": Rule(limit=128),
    "aws_iam_role": Rule(limit=64),
    "aws_lb": Rule(limit=32),
    "aws_lb_target_group": Rule(limit=32),
    "aws_s3_bucket": Rule(key="bucket", limit=63, lower_case=True),
}


def with_name(kind: Type, name: str, old: Properties, new: Properties, seed: bytes) -> Properties:
    """The inputs with a name. The engine withholds `old` when it wants one for a replacement."""
    rule = _rule(kind)
    if rule is None or new.get(rule.key) is not None or new.get(f"{rule.key}Prefix") is not None:
        return new | {DEFAULTS: []}
    if rule.key in old.get(DEFAULTS, ()):
        return new | {rule.key: old[rule.key], DEFAULTS: [rule.key]}
    suffix = hashlib.sha256(seed or secrets.token_bytes()).hexdigest()[:SUFFIX_LENGTH]
    chosen = f"{name.lower() if rule.lower_case else name}-{suffix}"
    if len(chosen) > rule.limit:
        reason = f"the automatic name {chosen} is over {rule.limit} characters; set a shorter one"
        raise PropertyError((rule.key,), reason)
    return new | {rule.key: chosen, DEFAULTS: [rule.key]}


def has_fixed_name(kind: Type, inputs: Properties) -> bool:
    """If so, a replacement cannot exist beside the resource that it replaces."""
    rule = _rule(kind)
    return rule is not None and rule.key in inputs and rule.key not in inputs.get(DEFAULTS, ())


def _rule(kind: Type) -> Rule | None:
    rule = RULES.get(kind.name, Rule())
    fields = kind.shape.fields.values()
    return rule if any(item.name == rule.key and item.settable for item in fields) else None
