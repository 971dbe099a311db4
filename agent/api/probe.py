"""Answers the NLB's probe with the API server's own readiness.

The real check has a query string, which AWS does not promise to send in a probe.
"""

import http.client
import ssl
import urllib.request
from argparse import Namespace
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent.daemon import LISTEN_FLAGS, flags, run_daemon
from infra.client_tls import from_files


def answers(url: str, tls: ssl.SSLContext | None, timeout: float) -> bool:
    try:
        with urllib.request.urlopen(url, timeout=timeout, context=tls):
            return True
    except (OSError, http.client.HTTPException):
        return False


def main(options: Namespace) -> None:
    url, timeout, tls = options.url, options.timeout, from_files(options.trust)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):  # the NLB hangs up on an answer that is late
                super().handle()

        def do_GET(self) -> None:
            known = self.path == "/readyz"
            self.send_response(404 if not known else 200 if answers(url, tls, timeout) else 503)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, format: str, *args: object) -> None:
            """Several probes a second would drown the journal."""

    ThreadingHTTPServer((options.address, options.port), Handler).serve_forever()


if __name__ == "__main__":
    run_daemon(main, flags(__doc__, **LISTEN_FLAGS, url=str, trust=str, timeout=int))
