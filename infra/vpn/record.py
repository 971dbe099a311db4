"""The record of people's certificates: one object in the hub's bucket, with no key in it."""

from __future__ import annotations

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from botocore.exceptions import ClientError
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from infra.aws.buckets import make_bucket
from infra.aws.failures import code_of
from infra.errors import KubespokeError
from infra.plan.spec import read_versioned

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

FORMAT = 1
KEY = "vpn/certificates.json"
MAX_CERTIFICATES = 20_000
"""As many as AWS takes in a revocation list, so that all of them can always be revoked."""
_ATTEMPTS = 20
_LOST_RACE = ("PreconditionFailed", "ConditionalRequestConflict")


class Certificate(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    serial: str = Field(pattern="^[0-9a-f]{1,40}$")
    issued: AwareDatetime
    expires: AwareDatetime
    revoked: AwareDatetime | None = None

    @property
    def state(self) -> Literal["valid", "revoked", "expired"]:
        if self.expires < datetime.now(UTC):
            return "expired"
        return "revoked" if self.revoked else "valid"


class Record:
    def __init__(self, client: S3Client, bucket: str, account: str) -> None:
        self._s3 = client
        self._bucket: dict[str, Any] = {"Bucket": bucket, "ExpectedBucketOwner": account}
        self._url = f"s3://{bucket}/{KEY}"

    def create(self, tags: dict[str, str]) -> None:
        """An empty record, for a new CA. That of an earlier one stays as an earlier version."""
        make_bucket(
            self._s3,
            self._bucket["Bucket"],
            self._bucket["ExpectedBucketOwner"],
            tags,
            # First: for 15 minutes after versioning is turned on, S3 may miss what is written.
            lambda: self._write([]),
            lambda: self._s3.put_bucket_versioning(
                **self._bucket, VersioningConfiguration={"Status": "Enabled"}
            ),
        )

    def read(self) -> list[Certificate]:
        return self._read()[0]

    def add(self, new: Certificate) -> None:
        def with_new(known: list[Certificate]) -> list[Certificate]:
            # A write whose answer was lost is tried again, and must not count twice.
            kept = [c for c in known if c.state != "expired" and c.serial != new.serial]
            if len(kept) >= MAX_CERTIFICATES:
                raise KubespokeError(
                    f"{self._url} is full, with {len(kept):,} certificates that have not expired; "
                    "wait until some do, and issue new ones with fewer --days"
                )
            return [*kept, new]

        self._change(with_new)

    def revoke(self, name: str) -> None:
        now = {"revoked": datetime.now(UTC).replace(microsecond=0)}
        self._change(
            lambda known: [
                c.model_copy(update=now) if (c.name, c.revoked) == (name, None) else c
                for c in known
            ]
        )

    def _change(self, change: Callable[[list[Certificate]], list[Certificate]]) -> None:
        """Writes only over the version that was read, so no operator undoes another's work."""
        for _ in range(_ATTEMPTS):
            known, version = self._read()
            if (changed := change(known)) == known or self._write(changed, IfMatch=version):
                return
        raise KubespokeError(f"others keep changing {self._url}; try again")

    def _read(self) -> tuple[list[Certificate], str]:
        restore = "restore it from the bucket's earlier versions"
        try:
            stored = self._s3.get_object(**self._bucket, Key=KEY)
        except (self._s3.exceptions.NoSuchKey, self._s3.exceptions.NoSuchBucket) as error:
            raise KubespokeError(
                f"{self._url}, which says who is revoked, is gone; {restore}, or start anew: "
                "delete the hub's vpn-ca secret for good and run `pulumi up -s hub`. "
                "But if the hub is under 15 minutes old, just try again"
            ) from error
        try:
            entries = read_versioned(stored["Body"].read(), FORMAT, self._url)["certificates"]
            return [Certificate.model_validate(entry) for entry in entries], stored["ETag"]
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise KubespokeError(f"{self._url} is damaged; {restore}") from error

    def _write(self, certificates: list[Certificate], **condition: Any) -> bool:
        entries = [certificate.model_dump(mode="json") for certificate in certificates]
        content = json.dumps({"format": FORMAT, "certificates": entries})
        try:
            self._s3.put_object(**self._bucket, Key=KEY, Body=content.encode(), **condition)
        except ClientError as error:
            if code_of(error) in _LOST_RACE:
                return False
            raise
        return True
