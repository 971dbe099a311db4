"""Thousands of TLS connections from one process."""

import resource
import ssl

from agent.serving import use_small_buffers
from infra.client_tls import present, unverified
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
    use_small_buffers()


def client_tls(leaf: KeyPair) -> ssl.SSLContext:
    """For our own servers on loopback, which it does not verify.

    OpenSSL would send a trusted authority along with the leaf, as no kubelet does, and the API
    server would then check three signatures on each request in place of one.
    """
    tls = unverified()
    present(tls, leaf)
    return tls
