"""Relays each connection to a healthy member of the events etcd, or stands in if there is none."""

import random
import select
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agent.api.events_fallback.stand_in import stand_in
from agent.api.probe import answers
from agent.daemon import record
from infra.client_tls import from_files

POLL_SECONDS = 1
_CHECK_SECONDS = 2
# Giving up a member cuts the requests in flight to it, so an election or a slow answer must not.
_GRACE_SECONDS = 10
_STALL_SECONDS = 30


@dataclass(kw_only=True)
class Endpoint:
    members: Sequence[str]
    trust: str
    certificate: str
    key: str
    _healthy_until: dict[str, float] = field(default_factory=dict)
    _polled: threading.Event = field(default_factory=threading.Event)

    def healthy(self) -> list[str]:
        return [m for m in self.members if time.monotonic() < self._healthy_until.get(m, 0)]

    def watch(self) -> None:
        was_up = True
        with ThreadPoolExecutor(len(self.members)) as pool:
            while True:
                list(pool.map(self._check, self.members))
                self._polled.set()
                if (up := bool(self.healthy())) != was_up:
                    record("events-etcd", message=f"the events etcd is {'back' if up else 'down'}")
                    was_up = up
                time.sleep(POLL_SECONDS)

    def accept(self, listener: socket.socket) -> None:
        self._polled.wait()
        while True:
            with suppress(ConnectionError):
                client, _ = listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _check(self, member: str) -> None:
        with suppress(OSError):  # the certificate is being renewed
            tls = from_files(self.trust, self.certificate, self.key)
            # A full etcd still serves reads and deletions.
            if answers(f"{member}/health?exclude=NOSPACE", tls, _CHECK_SECONDS):
                self._healthy_until[member] = time.monotonic() + _GRACE_SECONDS

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):  # gRPC dials again
            client.settimeout(_STALL_SECONDS)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if healthy := self.healthy():
                self._relay(client, random.choice(healthy))
                return
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(self.certificate, self.key)
            tls.set_alpn_protocols(["h2"])
            with tls.wrap_socket(client, server_side=True) as secured:
                secured.settimeout(POLL_SECONDS)
                stand_in(secured, until=lambda: bool(self.healthy()))

    def _relay(self, client: socket.socket, member: str) -> None:
        """Bytes alone, so TLS stays between the server and the member."""
        url = urlsplit(member)
        with socket.create_connection((url.hostname, url.port or 0), _CHECK_SECONDS) as upstream:
            upstream.settimeout(_STALL_SECONDS)
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            other = {client: upstream, upstream: client}
            while member in self.healthy():
                for end in select.select(other, [], [], POLL_SECONDS)[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other[end].sendall(data)
