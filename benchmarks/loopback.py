"""The component tests' control plane on loopback, for benchmarks that need no sandbox."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from infra.aws.account import LiveAccount
from tests.component.loopback import Cluster
from tests.emulator import emulated_account


@contextmanager
def loopback_account() -> Iterator[LiveAccount]:
    outside = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (
        emulated_account() as emulator,
        mock.patch.dict(os.environ, outside | emulator, clear=True),
    ):
        yield LiveAccount.connect("us-east-1")


@contextmanager
def loopback_cluster(scratch: Path, **edits: object) -> Iterator[Any]:
    with loopback_account() as account, closing(Cluster(account, scratch, edits)) as cluster:
        yield cluster
