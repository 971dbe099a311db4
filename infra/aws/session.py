"""A boto3 session for commands that ask many things at once."""

import threading
from typing import TYPE_CHECKING

import boto3

_making = threading.Lock()


class SharedSession(boto3.Session):
    """Clients are safe to share between threads, but making one is not."""

    if not TYPE_CHECKING:  # which keeps the stubs' own signature for each service

        def client(self, *arguments: object, **options: object) -> object:
            with _making:
                return super().client(*arguments, **options)
