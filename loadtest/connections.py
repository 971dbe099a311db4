"""Thousands of TLS connections from one process."""

import resource
import ssl
from asyncio import sslproto

from infra.client_tls import present
from infra.errors import KubespokeError
from infra.keys.certificates import KeyPair

_OTHER_FILES = 1200


def make_room_for(connections: int) -> None:
    """In this process, and for the files of those that it starts."""
    most, needed = resource.getrlimit(resource.RLIMIT_NOFILE)[1], connections + _OTHER_FILES
    if most < needed:
        raise KubespokeError(
            f"{connections:,} nodes take {needed:,} open files, and the limit is {most:,}; "
            "raise `ulimit -Hn`, or choose fewer nodes"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    sslproto.SSLProtocol.max_size = 8 * 1024  # for each connection, in place of 256 KiB


def client_tls(trust: str, leaf: KeyPair) -> ssl.SSLContext:
    tls = ssl.create_default_context(cadata=trust)
    present(tls, leaf)
    return tls
