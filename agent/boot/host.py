"""The machine that the agent runs on, and the start of every role."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.aws import MANY_RETRIES, sign_in
from infra.errors import KubespokeError
from infra.files import write_file
from infra.keys.keyring import Keyring
from infra.plan.spec import REFERENCES_FILE, SPEC_FILE, HostSpec, References, read_versioned
from infra.release.bucket import Bucket
from infra.waiting import poll


@dataclass(frozen=True, kw_only=True)
class Host:
    references: References
    spec: HostSpec
    instance_id: str
    address: str
    root: Path = Path("/")

    @classmethod
    def on_disk(
        cls,
        root: Path,
        address: str,
        instance_id: str = "",
        files: Sequence[str] = (REFERENCES_FILE, SPEC_FILE),
    ) -> Self:
        """From the references that user data wrote, and the spec that it fetched."""
        references, spec = (root / each.lstrip("/") for each in files)
        return cls(
            references=read_references(references),
            spec=HostSpec.decode(spec.read_bytes()),
            instance_id=instance_id,
            address=address,
            root=root,
        )

    @cached_property
    def session(self) -> boto3.Session:
        return sign_in(self.references.region)

    @cached_property
    def bucket(self) -> Bucket:
        return Bucket(self.session.client("s3", config=MANY_RETRIES), self.references.bucket)

    @cached_property
    def keyring(self) -> Keyring:
        client = self.session.client("secretsmanager", config=MANY_RETRIES)
        return Keyring(client, self.spec.secret_prefix)

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def write(self, absolute: str, text: str, mode: int = 0o644) -> None:
        write_file(self.path(absolute), text.encode(), mode)


def read_references(file: Path) -> References:
    return References(**read_versioned(file.read_bytes(), 1, str(file)))


def boot(converge: Callable[[Host], None]) -> None:
    """Run a role with the arguments that the bootstrap script passes. systemd retries a failure."""
    *files, instance_id, address = sys.argv[1:]
    try:
        converge(Host.on_disk(Path("/"), address, instance_id, files))
    except (KubespokeError, BotoCoreError, ClientError, OSError) as error:
        sys.exit(str(error))


def run(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise KubespokeError(f"{' '.join(map(str, command))} failed: {result.stderr.strip()}")


def wait_for(path: Path, seconds: float) -> None:
    if not any(path.exists() for _ in poll(seconds, 0.2)):
        raise KubespokeError(f"{path} did not appear within {seconds} s")
