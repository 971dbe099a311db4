"""Answers the load balancer's probe with the API server's own readiness.

The real check has a query string, which AWS does not promise to send in a probe.
"""

import argparse
import http.client
import ssl
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answers(url: str, tls: ssl.SSLContext, timeout: float) -> bool:
    try:
        with urllib.request.urlopen(url, timeout=timeout, context=tls):
            return True
    except (OSError, http.client.HTTPException):
        return False


def probe_server(
    address: str, port: int, url: str, trust: str, timeout: int
) -> ThreadingHTTPServer:
    tls = ssl.create_default_context(cafile=trust)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):  # the balancer hangs up on an answer that is late
                super().handle()

        def do_GET(self) -> None:
            known = self.path == "/readyz"
            self.send_response(404 if not known else 200 if answers(url, tls, timeout) else 503)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """Several probes a second would drown the journal."""

    return ThreadingHTTPServer((address, port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    options = {"address": str, "port": int, "url": str, "trust": str, "timeout": int}
    for option, kind in options.items():
        parser.add_argument(f"--{option}", type=kind, required=True)
    probe_server(**vars(parser.parse_args())).serve_forever()
