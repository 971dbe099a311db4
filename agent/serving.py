"""How the agent's daemons take their options, listen and log."""

import argparse
import json
import ssl
from typing import Any

from aiohttp import web


def daemon_options(description: str | None, **others: type) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    listening = {"address": str, "port": int, "certificate": str, "key": str}
    for name, kind in (listening | others).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, required=True)
    return parser.parse_args()


def serve(app: web.Application, options: argparse.Namespace, *, clients: str | None = None) -> None:
    """With `clients`, a file of authorities, no one else's certificate ends a handshake."""
    # A bare context trusts nobody, where the default one may load the system's authorities.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(options.certificate, options.key)
    if clients:
        tls.load_verify_locations(clients)
        tls.verify_mode = ssl.CERT_REQUIRED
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
