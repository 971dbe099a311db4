"""What a rollout remembers of a stack: its last good settings, and what was left unfinished.

Records are in the hub's bucket, so they are there before a cluster is, and while it is broken.
"""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict

from infra.aws.account import PATIENT
from infra.aws.buckets import is_made, make_bucket
from infra.aws.conforming import conform_bucket
from infra.aws.failures import plain_errors
from infra.errors import KubespokeError
from infra.plan.company import CompanyRules
from infra.plan.names import HubNames
from infra.plan.spec import read_versioned

if TYPE_CHECKING:
    from infra.aws.account import LiveAccount

FORMAT = 1


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Settings(_Stored):
    cluster: str
    """A fleet file for the cluster's stack."""
    addons: str
    """One for its add-ons, which a plain `pulumi up` can leave on another."""
    kubernetes: str
    etcd: str


class Attempt(_Stored):
    """A change that has begun, and has neither passed its gate nor been taken back."""

    settings: Settings
    alerts: tuple[str, ...] = ()
    """The critical ones that fired before it."""


class Record(_Stored):
    good: Settings | None = None
    attempt: Attempt | None = None
    updating: tuple[str, ...] = ()
    """The stacks whose update began, and was not seen to succeed."""

    def but(self, **changes: object) -> Record:
        return self.model_copy(update=changes)


class Records:
    def __init__(self, account: LiveAccount, names: HubNames) -> None:
        self._s3, self._names = account.session.client("s3", config=PATIENT), names
        self._name = names.bucket(account.id)
        self._bucket: dict[str, Any] = {"Bucket": self._name, "ExpectedBucketOwner": account.id}

    def make_room(self, rules: CompanyRules) -> None:
        """A hub without a VPN has no bucket yet."""
        with plain_errors("create the hub's bucket"):
            place = self._s3, self._name, self._bucket["ExpectedBucketOwner"]
            if not is_made(*place):
                make_bucket(*place, {**rules.tags, **self._names.tags("records")})
            conform_bucket(*place, rules)

    def read(self, stack: str) -> Record:
        url = f"s3://{self._name}/{_key(stack)}"
        with plain_errors(f"read {url}"):
            try:
                content = self._s3.get_object(**self._bucket, Key=_key(stack))["Body"].read()
            except (self._s3.exceptions.NoSuchKey, self._s3.exceptions.NoSuchBucket):
                return Record()
        try:
            return Record.model_validate(read_versioned(content, FORMAT, url))
        except (ValueError, TypeError, AttributeError):
            raise KubespokeError(
                f"{url} is damaged; delete it, which forgets the last good settings of {stack}"
            ) from None

    def write(self, stack: str, record: Record) -> None:
        content = json.dumps({"format": FORMAT, **record.model_dump()}, indent=1).encode()
        with plain_errors(f"record the rollout of {stack}"):
            self._s3.put_object(**self._bucket, Key=_key(stack), Body=content)

    def remove(self, stack: str) -> None:
        with plain_errors(f"remove the record of {stack}"):
            self._s3.delete_object(**self._bucket, Key=_key(stack))


def _key(stack: str) -> str:
    return f"rollouts/{stack}.json"
