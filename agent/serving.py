"""The HTTPS server of a daemon."""

import argparse
import ssl
from asyncio import sslproto
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web

from agent.daemon import LISTEN_FLAGS

SERVER_FLAGS = LISTEN_FLAGS | {"certificate": str, "key": str}


def use_small_buffers() -> None:
    """asyncio gives each TLS connection 256 KiB to read into, which makes 2 GB for 7,500."""
    sslproto.SSLProtocol.max_size = 8 * 1024


def serve(
    app: web.Application,
    options: argparse.Namespace,
    *,
    clients: str | None = None,
    drain_seconds: float = 10,
) -> None:
    """With `clients`, a CA bundle, every client must present a certificate from one of them."""
    tls = _reloading_tls(options.certificate, options.key, clients)
    web.run_app(
        app,
        host=options.address,
        port=options.port,
        ssl_context=tls,
        backlog=1024,
        keepalive_timeout=15,
        shutdown_timeout=drain_seconds,
        access_log=None,
        print=None,
    )


def subject_of(certificate: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Of a connection's `peercert`. A name may repeat, as organizationName does for each group."""
    return [pair for part in certificate.get("subject", ()) for pair in part]


def _reloading_tls(certificate: str, key: str, clients: str | None) -> ssl.SSLContext:
    """It picks up new certificates and CAs without a restart."""
    files = [Path(each) for each in (certificate, key, clients) if each]

    def version() -> list[tuple[int, int]]:
        return [(each.st_ino, each.st_mtime_ns) for each in map(Path.stat, files)]

    def load() -> ssl.SSLContext:
        # A bare context trusts nobody, where the default one may load the system's CAs.
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        if clients:
            tls.load_verify_locations(clients)
            tls.verify_mode = ssl.CERT_REQUIRED
        return tls

    loaded = version()
    listening = current = load()

    def on_hello(connection: ssl.SSLObject | ssl.SSLSocket, _name: object, _tls: object) -> None:
        nonlocal loaded, current
        # Between the writes of a key and of its certificate, the old pair serves on.
        with suppress(OSError):
            if (found := version()) != loaded:
                loaded, current = found, load()
        connection.context = current

    # A resumed session would skip the check against the current CAs.
    listening.options |= ssl.OP_NO_TICKET
    listening.num_tickets = 0
    listening.sni_callback = on_hello
    return listening
