"""The machine that the agent runs on, and the start of every role."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from agent.boot.aws import PATIENT, sign_in
from infra.errors import KubespokeError
from infra.files import write_file
from infra.keys.keyring import Keyring
from infra.plan.spec import REFERENCES_FILE, SPEC_FILE, HostSpec, References, read_versioned
from infra.release.bucket import Bucket


@dataclass(frozen=True, kw_only=True)
class Host:
    references: References
    spec: HostSpec
    instance_id: str
    address: str
    root: Path = Path("/")

    @classmethod
    def on_disk(cls, root: Path, address: str, instance_id: str = "") -> Self:
        """The host as its boot left it."""
        references, spec = (root / each.lstrip("/") for each in (REFERENCES_FILE, SPEC_FILE))
        return cls(
            references=References(**read_versioned(references.read_bytes(), 1, REFERENCES_FILE)),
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
        return Bucket(self.session.client("s3", config=PATIENT), self.references.bucket)

    @cached_property
    def keyring(self) -> Keyring:
        client = self.session.client("secretsmanager", config=PATIENT)
        return Keyring(client, self.spec.secret_prefix)

    def path(self, absolute: str) -> Path:
        return self.root / absolute.lstrip("/")

    def write(self, absolute: str, text: str, mode: int = 0o644) -> None:
        write_file(self.path(absolute), text.encode(), mode)


def boot(converge: Callable[[Host], None]) -> None:
    """Run a role with the arguments that the bootstrap script passes. systemd retries a failure."""
    references_file, spec_file, instance_id, address = sys.argv[1:]
    references = json.loads(Path(references_file).read_bytes())
    del references["format"]
    try:
        converge(
            Host(
                references=References(**references),
                spec=HostSpec.decode(Path(spec_file).read_bytes()),
                instance_id=instance_id,
                address=address,
            )
        )
    except (KubespokeError, BotoCoreError, ClientError, OSError) as error:
        sys.exit(str(error))


def run(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise KubespokeError(f"{' '.join(map(str, command))} failed: {result.stderr.strip()}")


def wait_for(path: Path, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not path.exists():
        if time.monotonic() > deadline:
            raise KubespokeError(f"{path} did not appear within {seconds} s")
        time.sleep(0.2)
