"""The pull half of the OCI distribution API, as a mirror of every registry."""

import threading
from pathlib import Path

from flask import Flask, Response, jsonify, request, send_file
from werkzeug.serving import make_server

from infra.errors import BadInputError
from sandbox.network.addresses import ROUTER
from sandbox.registry.store import MANIFEST_TYPE, Store

PORT = 5000

HOST_FILES = {
    "etc/containerd/certs.d/_default/hosts.toml": (
        f'server = "http://{ROUTER}:{PORT}"\ncapabilities = ["pull", "resolve"]\n[host]\n'
    )
}
"""What an image's builder would add to point containerd at a mirror."""


def application(store: Store) -> Flask:
    app = Flask(__name__)

    @app.get("/v2/<path:repository>/manifests/<reference>")
    def manifest(repository: str, reference: str) -> Response:
        # containerd tells a mirror which registry the image's name began with.
        name = f"{request.args.get('ns', 'docker.io')}/{repository}:{reference}"
        try:
            found = store.blob(reference) or store.manifest(name)
        except BadInputError:
            found = None
        return _answer(found, MANIFEST_TYPE, "MANIFEST_UNKNOWN")

    @app.get("/v2/<path:_>/blobs/<digest>")
    def blob(_: str, digest: str) -> Response:
        return _answer(store.blob(digest), "application/octet-stream", "BLOB_UNKNOWN")

    return app


def serve(store: Store) -> None:
    server = make_server(ROUTER, PORT, application(store), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def _answer(found: Path | None, kind: str, absent: str) -> Response:
    if not found:
        error = {"code": absent, "message": "`kubespoke sandbox image` adds an image"}
        response = jsonify(errors=[error])
        response.status_code = 404
        return response
    response = send_file(found, kind)
    response.headers["Docker-Content-Digest"] = found.name
    return response
