"""The `pod_roles` key: which service accounts may do what in AWS, through IRSA."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator

from infra.fleet.section import Section, where_readable
from infra.fleet.values import DNS_LABEL, such_as

MAX_PLACES = 20
# A role's inline policies may have 10,240 characters, and a place is named up to three times.
MAX_PLACE_CHARACTERS = 3000
MAX_POLICIES = 10  # IAM's default quota for a role

_IAM = r"arn:aws(-[a-z]+)*:iam::"
_PATH_AND_NAME = r"([!-~]{1,510}/)?[A-Za-z0-9_+=,.@-]{1,128}"


_service_account = such_as(
    rf"{DNS_LABEL}/{DNS_LABEL}(\.{DNS_LABEL}){{0,2}}",
    "a namespace and a service account",
    "vision/trainer",
)
_role = such_as(
    rf"{_IAM}[0-9]{{12}}:role/{_PATH_AND_NAME}",
    "an IAM role's ARN",
    "arn:aws:iam::123456789012:role/Trainer",
)
_policy = such_as(
    rf"{_IAM}(aws|[0-9]{{12}}):policy/{_PATH_AND_NAME}",
    "a managed policy's ARN",
    "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess",
)
_in_s3 = such_as(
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
    """The ARN of [a role that you manage](pod-roles.md#a-role-of-your-own). Without it, the
    cluster's stack makes one from the other keys."""
    read: _Places = ()
    """Up to 20 buckets or folders to read, as `s3://` URLs. The role may also list all names in
    those buckets, since S3 would otherwise answer 403 for a missing object."""
    write: _Places = ()
    """Up to 20 to read, write and delete in. Both lists together may have 3,000 characters."""
    policies: Annotated[
        tuple[Annotated[str, PlainValidator(_policy)], ...], _at_most(MAX_POLICIES)
    ] = ()
    """Up to 10 managed policies' ARNs, for all else, such as a bucket's KMS key."""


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
        if len(json.dumps(entry.read + entry.write)) > MAX_PLACE_CHARACTERS:
            raise ValueError(
                "has more text in `read` and `write` than IAM takes in a role's own policy; "
                "name fewer or shorter folders, or gather them in a managed policy"
            )
    return entry


PodRoles = dict[
    Annotated[str, PlainValidator(_service_account)], Annotated[PodRole, AfterValidator(_one_way)]
]
