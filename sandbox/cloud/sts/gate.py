"""Lets a call through to STS only if it is rightly signed."""

import io
import json
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment
from xml.sax.saxutils import escape

from moto.core.utils import get_service_model
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug import Request, Response

from sandbox.cloud.sts.calls import CALLER, wants_json
from sandbox.cloud.sts.keys import enrol_operator, secret_of
from sandbox.cloud.sts.signature import RefusedError, read_signature

SERVED = ("AssumeRole", "GetAccessKeyInfo", "GetCallerIdentity")
"""For the other calls, moto checks no proof, or hands out keys that it then does not know."""


class Gate:
    def __init__(self, others: WSGIApplication) -> None:
        self._others = others
        self._sts = create_backend_app("sts")
        self._actions = set(get_service_model("sts").operation_names)
        enrol_operator()

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        # Services share one address, so a call with a wrong scope or none is known by its action.
        scoped = "/sts/" in environ.get("HTTP_AUTHORIZATION", "").lower()
        if environ["PATH_INFO"] != "/" and not scoped:
            return self._others(environ, start)
        request = Request(environ)
        request.max_form_memory_size = None  # a revocation list can pass the default
        environ["wsgi.input"] = io.BytesIO(request.get_data())
        action = request.values.get("Action")
        if action not in self._actions and not scoped:
            return self._others(environ, start)
        try:
            signature, now = read_signature(request), datetime.now(UTC)
            signature.check(secret_of(signature.key_id, signature.token, now), now)
            if action not in SERVED:
                raise RefusedError("InvalidAction", f"Not in the sandbox: {action}", 400)
            return self._sts(environ | {CALLER: signature.key_id}, start)
        except RefusedError as error:
            return _refusal(request, error)(environ, start)


def _refusal(request: Request, error: RefusedError) -> Response:
    fields, request_id = {"Type": "Sender", "Code": error.code, "Message": str(error)}, uuid.uuid4()
    if wants_json(request):
        body = json.dumps({"Error": fields, "RequestId": str(request_id)})
        return Response(body, error.status, content_type="application/json")
    inner = "".join(f"<{name}>{escape(value)}</{name}>" for name, value in fields.items())
    body = (
        '<ErrorResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">'
        f"<Error>{inner}</Error><RequestId>{request_id}</RequestId></ErrorResponse>"
    )
    return Response(body, error.status, content_type="text/xml")
