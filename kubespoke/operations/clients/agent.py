"""The operator's end of the channel to a host's agent."""

import ssl
import threading
import time
import uuid
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from infra.aws.account import LiveAccount
from infra.client_tls import present, trusting
from infra.errors import BadInputError, KubespokeError
from infra.keys.certificates import issue
from infra.keys.joining import GRANTED, JOINS
from infra.keys.names import OPERATOR_CA
from infra.plan import ports
from infra.plan.names import ClusterNames
from infra.plan.roles import ROLES
from infra.plan.spec import read_versioned
from infra.protocol.channel import FORMAT, HEARTBEAT_SECONDS, TASKS
from infra.waiting import retry
from kubespoke.operations.clients.credentials.cas import operator_name, published_bundle, signing_ca
from kubespoke.operations.clients.hosts import FleetHost
from kubespoke.operations.clients.https import ANSWER_SECONDS, UnavailableError, call, connect

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

LIFETIME = timedelta(minutes=15)
SILENCE_SECONDS = 60
"""How long a task's host, or the VPN, may be unreachable before we give up."""


@dataclass(frozen=True, kw_only=True)
class Channel:
    host: FleetHost
    tls: ssl.SSLContext

    def ask(
        self,
        path: str,
        parameters: dict[str, str] | None = None,
        *,
        body: dict[str, Any] | None = None,
        seconds: float = ANSWER_SECONDS,
    ) -> dict[str, Any]:
        """A GET, or a POST of `body`. `seconds` is for connecting and the answer together."""
        query = f"{path}?{urlencode(parameters)}" if parameters else path
        address = self.host.address
        status, content = call(address, ports.AGENT, self.tls, query, body, seconds=seconds)
        try:
            answer = read_versioned(content, FORMAT, f"the answer of {self.host.id}")
        except ValueError:
            raise KubespokeError(
                f"{self.host.id} answered {path} with HTTP {status}; "
                "use the kubespoke that launched it"
            ) from None
        if status != 200:
            kind = BadInputError if status == 400 else KubespokeError
            raise kind(f"{self.host.id}: {answer['message']}")
        return answer

    @asynccontextmanager
    async def stream(
        self, path: str, parameters: dict[str, str] | None = None
    ) -> AsyncIterator["ClientWebSocketResponse"]:
        import aiohttp  # slow to import, and most commands ask only

        host = self.host
        connect(host.address, ports.AGENT, self.tls).close()  # which says why it cannot
        try:
            async with (
                aiohttp.ClientSession() as session,
                session.ws_connect(
                    f"https://{host.address}:{ports.AGENT}{path}",
                    params=parameters,
                    ssl=self.tls,
                    heartbeat=HEARTBEAT_SECONDS,
                ) as socket,
            ):
                yield socket
        except aiohttp.WSServerHandshakeError as error:
            raise KubespokeError(
                f"{host.id} answered {path} with HTTP {error.status}. Its agent may be too old "
                f"for that; `kubespoke status {host.names.cluster}` says how to bring it up to date"
            ) from error
        except aiohttp.ClientError as error:
            raise UnavailableError(f"the connection to {host.id} was lost: {error}") from error


class Channels:
    """Channels to many hosts, from many threads, for longer than one certificate lasts."""

    def __init__(self, account: LiveAccount) -> None:
        self._account = account
        self._signing = threading.Lock()
        self._known: dict[tuple[ClusterNames, str], tuple[float, ssl.SSLContext]] = {}

    def to(self, host: FleetHost) -> Channel:
        kind = (host.names, host.role)
        with self._signing:
            # The wall clock, which unlike the monotonic one runs on while a laptop sleeps.
            if kind not in self._known or time.time() > self._known[kind][0]:
                renewal = time.time() + LIFETIME.total_seconds() / 2
                self._known[kind] = (renewal, channel_to(self._account, host).tls)
            return Channel(host=host, tls=self._known[kind][1])

    def run(self, host: FleetHost, task: str, /, **arguments: Any) -> dict[str, Any]:
        """Has a host carry out a task, and waits. The task goes on even if we do not."""
        body = {"id": uuid.uuid4().hex, "instance": host.id, "task": task, "arguments": arguments}

        def ask() -> dict[str, Any]:
            return self.to(host).ask(TASKS, body=body)

        while not (answer := retry(ask, UnavailableError, SILENCE_SECONDS))["done"]:
            pass  # the host holds each request for some seconds
        return dict(answer["result"])


def channel_to(account: LiveAccount, host: FleetHost) -> Channel:
    if host.role not in ROLES:
        raise BadInputError(
            f"{host.id} has no operator channel; "
            f"name a host whose role is one of {', '.join(ROLES)}"
        )
    # Only its own role's CA: an events member could sign any address with its key.
    tls = trusting(published_bundle(account, host.names, ROLES[host.role].ca))
    ca = signing_ca(account, host.names, OPERATOR_CA)
    present(tls, issue(ca, operator_name(account), lifetime=LIFETIME, client=True))
    return Channel(host=host, tls=tls)


@dataclass(frozen=True, kw_only=True)
class Join:
    time: datetime
    reason: str
    message: str

    @property
    def granted(self) -> bool:
        return self.reason == GRANTED


def latest_joins(
    account: LiveAccount,
    api_hosts: Iterable[FleetHost],
    *,
    channels: Channels | None = None,
    seconds: float = 3,
) -> dict[str, Join]:
    """By instance id, the newest word of all the hosts that answer."""
    known = channels or Channels(account)

    def ask(host: FleetHost) -> list[tuple[str, Join]]:
        try:
            answer = known.to(host).ask(JOINS, seconds=seconds)["joins"]
        except KubespokeError:
            return []
        return [
            (instance, Join(**each | {"time": datetime.fromisoformat(each["time"])}))
            for instance, each in answer.items()
        ]

    with ThreadPoolExecutor() as pool:
        heard = [pair for pairs in pool.map(ask, api_hosts) for pair in pairs]
    return dict(sorted(heard, key=lambda pair: pair[1].time))
