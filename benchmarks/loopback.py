"""The component tests' control plane on loopback, for benchmarks that need no sandbox."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.loadtest.account import loopback_account
from tests.component.loopback import Cluster


@contextmanager
def loopback_cluster(scratch: Path, **edits: object) -> Iterator[Any]:
    with loopback_account() as account, closing(Cluster(account, scratch, edits)) as cluster:
        yield cluster
