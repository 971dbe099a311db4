"""A cluster's bucket: its release, specs, CA bundles and markers."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from infra.errors import KubespokeError

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_RACES = 10


def bundle_key(ca: str) -> str:
    return f"trust/{ca}.crt"


class Bucket:
    def __init__(self, client: S3Client, name: str) -> None:
        self._client = client
        self.name = name

    def has(self, key: str) -> bool:
        try:
            self._client.head_object(Bucket=self.name, Key=key)
        except ClientError as error:
            if error.response["Error"]["Code"] == "404":
                return False
            raise
        return True

    def read(self, key: str) -> bytes:
        return self._client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def write(self, key: str, content: bytes) -> None:
        checksum = {"sha256": hashlib.sha256(content).hexdigest()}
        self._client.put_object(Bucket=self.name, Key=key, Body=content, Metadata=checksum)

    def write_once(self, key: str, content: bytes) -> bytes:
        """What the key holds for good: this content, or an earlier writer's."""
        return content if self.create(key, content) else self.read(key)

    def create(self, key: str, content: bytes) -> bool:
        """False if the object exists, and is left as it is. It needs no permission to read."""
        for _ in range(_RACES):
            try:
                self._client.put_object(Bucket=self.name, Key=key, Body=content, IfNoneMatch="*")
                return True
            except ClientError as error:
                if (code := error.response["Error"]["Code"]) == "PreconditionFailed":
                    return False
                # Another write is under way, and has neither won nor lost yet.
                if code != "ConditionalRequestConflict":
                    raise
        raise KubespokeError(f"others keep writing s3://{self.name}/{key}; try again")

    def download(self, key: str, target: Path) -> None:
        """Copy what `write` stored, and check it against the checksum recorded then."""
        response = self._client.get_object(Bucket=self.name, Key=key)
        digest = hashlib.sha256()
        with target.open("wb") as file:
            for chunk in response["Body"].iter_chunks(1 << 20):
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != response["Metadata"].get("sha256"):
            raise KubespokeError(
                f"s3://{self.name}/{key} does not match its checksum; "
                "delete it, and `pulumi up` uploads it again"
            )
