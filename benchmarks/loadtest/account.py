"""The sandbox's AWS account alone, on loopback. It needs no root, and boots no hosts."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from infra.aws.account import LiveAccount
from infra.errors import KubespokeError
from sandbox.cloud.clients import client_environment
from sandbox.processes import python

REGION = "us-east-1"


@contextmanager
def emulated_account() -> Iterator[dict[str, str]]:
    """Serves an empty account, and gives the variables that lead to it."""
    command = python("sandbox.cloud", "--listen", "127.0.0.1:0")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            if not (port := server.stdout and server.stdout.readline()):
                raise KubespokeError("the emulated account did not start; its output says why")
            yield client_environment("127.0.0.1", int(port))
        finally:
            server.kill()


@contextmanager
def loopback_account() -> Iterator[LiveAccount]:
    """Meanwhile, this process and its children have no other AWS settings."""
    outside = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with (
        emulated_account() as emulator,
        mock.patch.dict(os.environ, outside | emulator, clear=True),
    ):
        yield LiveAccount.connect(REGION)
