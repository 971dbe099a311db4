"""The `account` key, which stops a run against the wrong AWS account."""

import os
import re
from typing import Annotated

from pydantic import PlainValidator

from infra.errors import BadInputError
from infra.fleet.values import text

VARIABLE = "KUBESPOKE_ACCOUNT"
"""Takes the key's place, to rehearse the same file in another account."""


def _account(value: object) -> str:
    # The console shows it with hyphens.
    if not re.fullmatch("[0-9]{12}", digits := text(value).strip().replace("-", "")):
        raise ValueError("is not an AWS account's id; write all 12 digits, as in 012345678901")
    return digits


AccountId = Annotated[str, PlainValidator(_account)]


def allowed_account(written: str | None) -> str | None:
    return written and (os.environ.get(VARIABLE) or written)


def require_account(written: str | None, signed_in: str) -> None:
    if (allowed := allowed_account(written)) not in (None, signed_in):
        source = "the fleet file's `account`" if allowed == written else VARIABLE
        raise BadInputError(
            f"your AWS credentials are for account {signed_in}, but {source} is {allowed}; "
            "set AWS_PROFILE to a profile of that account"
        )
