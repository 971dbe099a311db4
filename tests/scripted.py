"""A server on loopback that gives the answers it was handed, in order."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

CUT = object()
"""An answer that ends before its announced length."""


@contextmanager
def scripted(*answers):
    """Each is a status and a body, and the last is repeated. Gives the URL and the paths asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = answers[min(len(asked), len(answers) - 1)]
            asked.append(self.path)
            status, body = (200, "part") if answer is CUT else answer
            self.send_response(status)
            self.send_header("Content-Length", str(len(body) + (answer is CUT)))
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_PUT = do_POST = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def refusal(code, status=400):
    """As STS and the other query services word one."""
    error = f"<Error><Code>{code}</Code><Message>refused</Message></Error>"
    return status, f"<ErrorResponse>{error}</ErrorResponse>"
