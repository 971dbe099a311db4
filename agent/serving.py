"""How the agent's daemons take their options, listen and log."""

import argparse
import json
from asyncio import sslproto
from typing import Any

from aiohttp import web

from infra.keys.tls import server_context


def daemon_options(description: str | None, **others: type) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    listening = {"address": str, "port": int, "certificate": str, "key": str}
    for name, kind in (listening | others).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, required=True)
    return parser.parse_args()


def use_small_buffers() -> None:
    """asyncio gives each TLS connection 256 KiB to read into, which makes 2 GB for 7,500."""
    sslproto.SSLProtocol.max_size = 8 * 1024


def serve(app: web.Application, options: argparse.Namespace, *, clients: str | None = None) -> None:
    """With `clients`, a file of authorities, no one else's certificate ends a handshake."""
    tls = server_context(options.certificate, options.key, clients)
    web.run_app(
        app,
        host=options.address,
        port=options.port,
        ssl_context=tls,
        backlog=1024,
        keepalive_timeout=15,
        shutdown_timeout=10,
        access_log=None,
        print=None,
    )


def record(event: str, **details: Any) -> None:
    """One line of the journal. It is JSON, so that a caller's text cannot forge another."""
    print(json.dumps({"event": event, **details}), flush=True)
