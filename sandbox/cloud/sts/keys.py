"""The access keys that STS knows: those of IAM's users, and those of its own sessions."""

from datetime import UTC, datetime
from typing import Any

from moto.iam.models import iam_backends
from moto.sts.models import sts_backends

from sandbox.cloud.clients import ACCOUNT_ID, OPERATOR, OPERATOR_SECRET
from sandbox.cloud.sts.signature import RefusedError


def enrol_operator() -> None:
    iam = _iam()
    if OPERATOR not in iam.users:
        iam.create_user("us-east-1", OPERATOR)
        key = iam.users[OPERATOR].create_access_key(prefix="AKIA")
        key.access_key_id, key.secret_access_key = OPERATOR, OPERATOR_SECRET
        iam.access_keys[OPERATOR] = key


def secret_of(key_id: str, token: str | None, now: datetime) -> str:
    session: Any = sts_backends[ACCOUNT_ID]["aws"].get_assumed_role_from_access_key(key_id)
    if session and token == session.session_token and find_role(session.role_arn):
        if now >= session.expiration.replace(tzinfo=UTC):
            raise RefusedError("ExpiredToken", "The security token in the request is expired")
        return str(session.secret_access_key)
    for user in _iam().users.values():
        for key in user.access_keys:
            if (key.access_key_id, key.status, token) == (key_id, "Active", None):
                return str(key.secret_access_key)
    raise RefusedError("InvalidClientTokenId", "The security token in the request is invalid")


def find_role(arn: str) -> Any:
    return next((role for role in _iam().roles.values() if role.arn == arn), None)


def _iam() -> Any:
    return iam_backends[ACCOUNT_ID]["aws"]
