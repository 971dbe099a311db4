"""The access keys that the account knows, and the caller that each stands for."""

import json
from datetime import UTC, datetime
from typing import Any

from moto.iam.models import iam_backends
from moto.sts.models import sts_backends

from sandbox.cloud.clients import ACCOUNT_ID, OPERATOR, OPERATOR_SECRET, SUPERVISOR
from sandbox.cloud.iam.policy import Caller
from sandbox.cloud.iam.refusal import RefusedError

EVERYTHING = json.dumps(
    {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
)
_EC2 = Caller(
    name="ec2.amazonaws.com", principals=[("Service", "ec2.amazonaws.com")], policies=[EVERYTHING]
)


def enrol_operator() -> None:
    if OPERATOR not in iam().users:
        iam().create_user("us-east-1", OPERATOR)
        user = iam().users[OPERATOR]
        user.put_policy("administrator", EVERYTHING)
        key = user.create_access_key(prefix="AKIA")
        key.access_key_id, key.secret_access_key = OPERATOR, OPERATOR_SECRET
        iam().access_keys[OPERATOR] = key


def identify(key_id: str, token: str | None, now: datetime) -> tuple[Caller, str]:
    """The key's holder, and its secret."""
    if key_id == SUPERVISOR:
        return _EC2, OPERATOR_SECRET
    session: Any = sts_backends[ACCOUNT_ID]["aws"].get_assumed_role_from_access_key(key_id)
    if session and token == session.session_token and (role := find_role(session.role_arn)):
        if now >= session.expiration.replace(tzinfo=UTC):
            raise RefusedError("ExpiredToken", "The security token in the request is expired")
        boundary = iam().managed_policies.get(role.permissions_boundary_arn)
        limits = [session.policy, boundary and _document(boundary)]
        user_id = f"{role.id}:{session.session_name}"
        return _caller(session.arn, user_id, [role], limits), session.secret_access_key
    for user in iam().users.values():
        for key in user.access_keys:
            if (key.access_key_id, key.status, token) == (key_id, "Active", None):
                holders = [user, *iam().get_groups_for_user(user.name)]
                return _caller(user.arn, user.id, holders, []), key.secret_access_key
    raise RefusedError("InvalidClientTokenId", "The security token in the request is invalid")


def find_role(arn: str) -> Any:
    return next((role for role in iam().roles.values() if role.arn == arn), None)


def iam() -> Any:
    return iam_backends[ACCOUNT_ID]["aws"]


def _caller(name: str, user_id: str, holders: list[Any], limits: list[str | None]) -> Caller:
    return Caller(
        name=name,
        principals=[("AWS", name), ("AWS", holders[0].arn)],
        account=ACCOUNT_ID,
        policies=[
            policy
            for holder in holders
            for policy in (
                *holder.policies.values(),
                *map(_document, holder.managed_policies.values()),
            )
        ],
        limits=list(filter(None, limits)),
        context={
            "aws:principalarn": holders[0].arn,
            "aws:principalaccount": ACCOUNT_ID,
            "aws:userid": user_id,
        },
    )


def _document(policy: Any) -> str:
    return str(next(version.document for version in policy.versions if version.is_default))
