"""What a check found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from botocore.exceptions import BotoCoreError, ClientError

from infra.aws.failures import DENIALS, code_of


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "failed", "not run"]
    message: str
    fix: str = ""


def passed(check: str, message: str) -> Finding:
    return Finding(check, "ok", message)


def failed(check: str, message: str, fix: str) -> Finding:
    return Finding(check, "failed", message, fix)


def attempt(check: str, subject: str, examine: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """A check that AWS does not answer has neither passed nor failed, and stops no other."""
    try:
        return list(examine())
    except (BotoCoreError, ClientError) as error:
        if isinstance(error, ClientError) and code_of(error) in DENIALS:
            message = f"{subject}: you may not call {error.operation_name}"
            return [Finding(check, "not run", message, "`kubespoke preflight --policy` allows it")]
        return [Finding(check, "not run", f"{subject}: {error}", "try again")]
