"""The values that name AWS accounts, IAM principals and groups. They keep their letter case."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator, PlainValidator

from infra.errors import BadInputError
from infra.fleet.values import text

_MAX_GROUP = 64  # a group is an organization in a certificate's subject
_MAX_SAML_GROUP = 255
_PREFIX = r"arn:(?P<partition>aws(-[a-z]+)*):{service}::(?P<account>[0-9]{{12}}):"
_IAM, _STS = _PREFIX.format(service="iam"), _PREFIX.format(service="sts")
_NAME = r"(?P<name>[A-Za-z0-9_+=,.@-]{1,64})"
_PRINCIPAL = re.compile(rf"{_IAM}(?P<kind>role|user)/([!-~]{{1,510}}/)?{_NAME}")
_SESSION = re.compile(rf"{_STS}assumed-role/{_NAME}/.+")
_SAML_PROVIDER = re.compile(rf"{_IAM}saml-provider/[A-Za-z0-9_.-]{{1,128}}")

ACCOUNT_VARIABLE = "KUBESPOKE_ACCOUNT"
"""Takes the key's place, to rehearse the same file in another account."""


def identity(arn: str) -> str:
    """What makes a role or a user one of a kind in IAM: not its path, nor its letter case."""
    owner, _, resource = arn.partition("/")
    return f"{owner}/{resource.rpartition('/')[2].lower()}"


def _principal(arn: str) -> str:
    if session := _SESSION.fullmatch(arn):
        role = session.expand(r"arn:\g<partition>:iam::\g<account>:role/\g<name>")
        raise ValueError(f"is one session of a role; write the role, {role}")
    if not _PRINCIPAL.fullmatch(arn):
        raise ValueError(
            "is not an IAM role's or user's ARN; "
            "write one such as arn:aws:iam::123456789012:role/Researcher"
        )
    return arn


def _saml_provider(value: object) -> str:
    if not _SAML_PROVIDER.fullmatch(arn := text(value)):
        raise ValueError(
            "is not an IAM SAML provider's ARN; "
            "write one such as arn:aws:iam::123456789012:saml-provider/Company"
        )
    return arn


def _group(value: object) -> str:
    if not (group := text(value)) or group != group.strip() or not group.isprintable():
        raise ValueError("is not a group's name; write one plain line, with no space at its ends")
    return group


def _kubernetes_group(value: object) -> str:
    if len((group := _group(value)).encode()) > _MAX_GROUP:
        raise ValueError(f"is too long for a certificate; use at most {_MAX_GROUP} bytes")
    if group.startswith("system:") and group != "system:masters":
        raise ValueError(
            "belongs to Kubernetes' own parts; use a group of your own, or system:masters"
        )
    return group


def _saml_group(value: object) -> str:
    if "," in (group := _group(value)):
        raise ValueError("holds a comma, which the AWS provider refuses; list each group by itself")
    if len(group) > _MAX_SAML_GROUP:
        raise ValueError(f"is too long for the VPN; use at most {_MAX_SAML_GROUP} characters")
    return group


def _some(groups: tuple[str, ...]) -> tuple[str, ...]:
    if not groups:
        raise ValueError("has no groups; list at least one, or remove the entry")
    return groups


Principal = Annotated[str, PlainValidator(_principal)]
SamlProvider = Annotated[str, PlainValidator(_saml_provider)]
SamlGroup = Annotated[str, PlainValidator(_saml_group)]
KubernetesGroup = Annotated[str, PlainValidator(_kubernetes_group)]
KubernetesGroups = Annotated[tuple[KubernetesGroup, ...], AfterValidator(_some)]


def _account(value: object) -> str:
    # The console shows it with hyphens.
    if not re.fullmatch("[0-9]{12}", digits := text(value).strip().replace("-", "")):
        raise ValueError("is not an AWS account's id; write all 12 digits, as in 012345678901")
    return digits


AccountId = Annotated[str, PlainValidator(_account)]


def allowed_account(written: str | None) -> str | None:
    return written and (os.environ.get(ACCOUNT_VARIABLE) or written)


def require_account(written: str | None, signed_in: str) -> None:
    if (allowed := allowed_account(written)) not in (None, signed_in):
        source = "the fleet file's `account`" if allowed == written else ACCOUNT_VARIABLE
        raise BadInputError(
            f"your AWS credentials are for account {signed_in}, but {source} is {allowed}; "
            "set AWS_PROFILE to a profile of that account"
        )
