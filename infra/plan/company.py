"""What a company's account demands of all that is made in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from infra.fleet import Fleet


@dataclass(frozen=True, kw_only=True)
class CompanyRules:
    tags: Mapping[str, str] = field(default_factory=dict)
    permissions_boundary: str | None = None
    iam_path: str = "/"
    kms_key: str | None = None


def plan_rules(fleet: Fleet, nearer_tags: Mapping[str, str] | None = None) -> CompanyRules:
    return CompanyRules(
        tags=dict(sorted({**fleet.tags, **(nearer_tags or {})}.items())),
        permissions_boundary=fleet.iam.permissions_boundary,
        iam_path=fleet.iam.path,
        kms_key=fleet.kms_key,
    )
