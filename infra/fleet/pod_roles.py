"""The `pod_roles` key: which service accounts may do what in AWS."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator

from infra.fleet.section import Section, where_readable
from infra.fleet.values import text

MAX_PLACES = 20
MAX_POLICIES = 10  # IAM's default quota for a role

_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_IAM = r"arn:aws(-[a-z]+)*:iam::"
_PATH_AND_NAME = r"([!-~]{1,510}/)?[A-Za-z0-9_+=,.@-]{1,128}"


def _matching(pattern: str, kind: str, example: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not re.fullmatch(pattern, typed := text(value)):
            raise ValueError(f"is not {kind}; write one such as {example}")
        return typed

    return read


_service_account = _matching(
    rf"{_LABEL}/{_LABEL}(\.{_LABEL}){{0,2}}", "a namespace and a service account", "vision/trainer"
)
_role = _matching(
    rf"{_IAM}[0-9]{{12}}:role/{_PATH_AND_NAME}",
    "an IAM role's ARN",
    "arn:aws:iam::123456789012:role/Trainer",
)
_policy = _matching(
    rf"{_IAM}(aws|[0-9]{{12}}):policy/{_PATH_AND_NAME}",
    "a managed policy's ARN",
    "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess",
)
_in_s3 = _matching(
    r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[ -~]{0,128})?",
    "a bucket, or a folder in one of up to 128 ASCII characters",
    "s3://datasets/imagenet",
)


def _place(value: object) -> str:
    if set(place := _in_s3(value)) & set("*?$"):
        raise ValueError("holds *, ? or $, which IAM takes for a pattern; name the folder alone")
    return place.rstrip("/")


def _at_most(limit: int) -> AfterValidator:
    def read(entries: tuple[str, ...]) -> tuple[str, ...]:
        if len(set(entries)) > limit:
            raise ValueError(f"has over {limit} entries; gather them in a managed policy")
        return tuple(sorted(set(entries)))

    return AfterValidator(read)


_Places = Annotated[tuple[Annotated[str, PlainValidator(_place)], ...], _at_most(MAX_PLACES)]


class PodRole(Section):
    role: Annotated[str, PlainValidator(_role)] | None = None
    """One that exists. Without it, the cluster's stack makes one from the keys below."""
    read: _Places = ()
    write: _Places = ()
    policies: Annotated[
        tuple[Annotated[str, PlainValidator(_policy)], ...], _at_most(MAX_POLICIES)
    ] = ()


def _one_way(entry: Any) -> Any:
    with where_readable():
        grants = entry.read or entry.write or entry.policies
        if entry.role and grants:
            raise ValueError(
                "names a role, which kubespoke never changes, and grants too; "
                "keep `role`, or `read`, `write` and `policies`"
            )
        if not entry.role and not grants:
            raise ValueError("grants nothing; add `read`, `write`, `policies` or `role`")
    return entry


PodRoles = dict[
    Annotated[str, PlainValidator(_service_account)], Annotated[PodRole, AfterValidator(_one_way)]
]
