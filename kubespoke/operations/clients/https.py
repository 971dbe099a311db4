"""Calling a cluster through the hub. With no way in, packets vanish, so this is what gives up.

It takes no proxy: the addresses are private, and the route to them is this machine's own.
"""

import errno
import http.client
import json
import socket
import ssl
import threading
import time
from concurrent.futures import Future
from contextlib import closing
from typing import Any

from infra.errors import KubespokeError

CONNECT_SECONDS = 5.0
"""For the name and all of its addresses together. It leaves a command time to fail within 10 s."""
ANSWER_SECONDS = 30

_NO_ROUTE = (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ENETDOWN)
_NO_ADDRESS = "your resolver gives no address"


class UnavailableError(KubespokeError):
    """Nobody said no, so a later try may work."""


class HubUnreachableError(UnavailableError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"the hub is unreachable: {cause}; connect the VPN (`kubespoke vpn` issues a profile) "
            "or join an office network. If you have, check that the cluster's hosts are running"
        )


class UnresolvedNameError(HubUnreachableError):
    """There is no way in, but the VPN is not at fault: an NLB's name is in public DNS."""

    def __init__(self, host: str, cause: str) -> None:
        UnavailableError.__init__(
            self,
            f"the name {host} does not resolve: {cause}. It is a public name with private "
            "addresses, which a router or DNS filter that blocks DNS rebinding drops; allow "
            f"{host.partition('.')[2] or host} there, or use another resolver, such as 1.1.1.1. "
            "If that does not know it either, the cluster is new or was made anew: wait a few "
            "minutes, and run `kubespoke kubeconfig` again",
        )


def call(
    host: str,
    port: int,
    tls: ssl.SSLContext,
    path: str,
    body: object = None,
    *,
    seconds: float = ANSWER_SECONDS,
) -> tuple[int, bytes]:
    """The status and content of the answer to a GET, or to a POST of `body` as JSON."""
    deadline = time.monotonic() + seconds
    with closing(http.client.HTTPConnection(host, port)) as connection:
        connection.sock = connect(host, port, tls, seconds)
        connection.sock.settimeout(_left(deadline))
        try:
            if body is None:
                connection.request("GET", path)
            else:
                headers = {"Content-Type": "application/json"}
                connection.request("POST", path, json.dumps(body).encode(), headers)
            response = connection.getresponse()
            return response.status, response.read()
        except TimeoutError as error:
            raise UnavailableError(
                f"{host}:{port} took the request, but gave no answer in {seconds:g} s; "
                "check the VPN and try again"
            ) from error
        except (OSError, http.client.HTTPException) as error:
            raise UnavailableError(
                f"{host}:{port} closed the connection ({error}); it is restarting, "
                "or does not trust your certificate. Check your clock and try again"
            ) from error


def connect(
    host: str, port: int, tls: ssl.SSLContext, seconds: float = ANSWER_SECONDS
) -> ssl.SSLSocket:
    deadline = time.monotonic() + min(seconds, CONNECT_SECONDS)
    addresses = _resolve(host, port)
    answered: OSError | None = None
    for tried, address in enumerate(addresses):
        # An NLB has an address in each zone. Each gets a share, so one dead zone stops nobody.
        until = time.monotonic() + _left(deadline) / (len(addresses) - tried)
        try:
            with socket.create_connection((address, port), _left(until)) as plain:
                plain.settimeout(_left(until))
                secured = tls.wrap_socket(plain, server_hostname=host)
        except ssl.SSLCertVerificationError as error:
            raise KubespokeError(
                f"{host}:{port} is not who it should be ({error.verify_message}); check your "
                "clock, and if the cluster was made anew, run `kubespoke kubeconfig` again"
            ) from error
        except OSError as error:
            if not isinstance(error, TimeoutError) and error.errno not in _NO_ROUTE:
                answered = error
        else:
            secured.settimeout(ANSWER_SECONDS)
            return secured
    if answered:
        raise UnavailableError(
            f"nothing serves at {host}:{port} ({answered.strerror}); its hosts may still be "
            "booting, so try again shortly, and check that the VPN is connected"
        )
    raise HubUnreachableError(f"nothing came back from {host}:{port}")


def _resolve(host: str, port: int) -> list[str]:
    found: Future[list[Any]] = Future()

    def look_up() -> None:
        try:
            found.set_result(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError) as error:
            found.set_exception(error)

    # The resolver takes no timeout, and an executor's thread would hold up the exit.
    threading.Thread(target=look_up, daemon=True).start()
    try:
        addresses = [each[4][0] for each in found.result(CONNECT_SECONDS)]
    except (OSError, UnicodeError) as error:
        silent = isinstance(error, TimeoutError) or error.args[:1] == (socket.EAI_AGAIN,)
        cause = "your resolver is silent or refuses, so check that you are online"
        raise UnresolvedNameError(host, cause if silent else _NO_ADDRESS) from error
    # Some filters answer with these, which would lead to this machine itself.
    if usable := [each for each in dict.fromkeys(addresses) if each not in ("0.0.0.0", "::")]:
        return usable
    raise UnresolvedNameError(host, _NO_ADDRESS)


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.01)
