"""The keys for an account with company rules: tags, IAM's boundary and path, and a KMS key."""

import re
from typing import Annotated

from pydantic import AfterValidator, PlainValidator

from infra.fleet.section import Section
from infra.fleet.values import MayBeBlank, such_as, text

MAX_TAGS = 35
"""AWS allows 50 on a resource, and kubespoke sets up to 15."""

_ARN = r"arn:aws(-[a-z]+)*"
# EC2 takes more, but IAM, S3 and Secrets Manager take only these.
_TAG_TEXT = re.compile(r"[\w .:/=+@-]*")


def _tag_text(value: object, longest: int) -> str:
    if not _TAG_TEXT.fullmatch(typed := text(value)) or typed != typed.strip():
        raise ValueError(
            "has a character that AWS refuses in a tag; use letters, digits, inner spaces and "
            "_ . : / = + - @"
        )
    if len(typed) > longest:
        raise ValueError(f"is too long for a tag; use at most {longest} characters")
    if typed.lower().startswith("aws:"):
        raise ValueError("begins with aws:, which AWS reserves; leave that out")
    return typed


def _tag_key(value: object) -> str:
    # The add-ons take their tags as KEY=VALUE.
    if not (key := _tag_text(value, 128)) or "=" in key:
        raise ValueError("is no tag's key; write one such as CostCenter")
    if key.lower() == "name" or key.lower().startswith("kubespoke:"):
        raise ValueError("is a tag that kubespoke sets; use another key, such as Project")
    return key


def _iam_path(value: object) -> str:
    if re.fullmatch(r"/([\w+=,.@-]+/)*", typed := text(value), re.ASCII) and len(typed) <= 128:
        return typed
    bare = re.fullmatch(r"/?([\w+=,.@-]{1,100})/?", typed, re.ASCII)
    raise ValueError(
        "is not an IAM path of up to 128 characters with a slash at each end; "
        f"write one such as /{bare[1] if bare else 'ml'}/"
    )


def _not_reserved(path: str) -> str:
    if path.startswith(("/aws-service-role/", "/aws-reserved/")):
        raise ValueError("is a path that AWS reserves; write one such as /ml/")
    return path


_boundary = such_as(
    rf"{_ARN}:iam::(aws|[0-9]{{12}}):policy/[!-~]{{1,640}}",
    "a managed policy's ARN",
    "arn:aws:iam::123456789012:policy/Boundary",
)
# An alias would show as a change at each update, since AWS answers with the key that it names.
_key = such_as(
    rf"{_ARN}:kms:[a-z0-9-]+:[0-9]{{12}}:key/([0-9a-f-]{{36}}|mrk-[0-9a-f]{{32}})",
    "a KMS key's ARN, which `aws kms describe-key` gives for an alias or an id",
    "arn:aws:kms:us-east-1:123456789012:key/11111111-2222-3333-4444-555555555555",
)

Tags = MayBeBlank[
    dict[
        Annotated[str, PlainValidator(_tag_key)],
        Annotated[str, PlainValidator(lambda value: _tag_text(value, 256))],
    ]
]
KmsKey = Annotated[str, PlainValidator(_key)]


class Iam(Section):
    permissions_boundary: Annotated[str, PlainValidator(_boundary)] | None = None
    """A managed policy's ARN, which every role gets as its boundary."""
    path: Annotated[str, PlainValidator(_iam_path), AfterValidator(_not_reserved)] = "/"
    """Of new roles and instance profiles. Those that exist keep theirs."""
