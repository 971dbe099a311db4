"""Lets a call through only if it is rightly signed and allowed, or public. Denials are logged."""

import io
import json
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from moto.core.utils import get_service_model
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug import Request, Response

from sandbox.cloud.clients import ACCOUNT_ID, SUPERVISOR
from sandbox.cloud.iam import company, hindrance
from sandbox.cloud.iam.keys import enrol_operator, identify
from sandbox.cloud.iam.needs import needs
from sandbox.cloud.iam.policy import ANONYMOUS, Caller, why_denied
from sandbox.cloud.iam.refusal import RefusedError, refusal
from sandbox.cloud.iam.signature import Signature, read_signature
from sandbox.cloud.sts.calls import CALLER, SERVED
from sandbox.cloud.sts.web_identity import admit_token

USED = "/_sandbox/actions"
"""Lists the actions that each user and role has been allowed so far."""


class Gate:
    def __init__(self, others: WSGIApplication) -> None:
        self._others = others
        self._sts = create_backend_app("sts")
        self._sts_actions = set(get_service_model("sts").operation_names)
        self._used: defaultdict[str, set[str]] = defaultdict(set)
        self._hindrance = hindrance.Hindrance()
        enrol_operator()

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == USED:
            used = json.dumps(self._used, default=sorted)
            return Response(used, content_type="application/json")(environ, start)
        if environ["PATH_INFO"] == hindrance.PATH:
            self._hindrance = hindrance.Hindrance(**json.load(environ["wsgi.input"]))
            return Response(status=204)(environ, start)
        if environ["PATH_INFO"].startswith("/_sandbox/"):
            return self._others(environ, start)
        body = environ["wsgi.input"].getvalue()
        request = Request(environ | {"wsgi.input": io.BytesIO(body)}, populate_request=False)
        request.max_form_memory_size = None  # a revocation list can pass the default
        action = None
        if request.path == "/":
            request.get_data()  # or reading the form would use it up
            action = request.values.get("Action")
        # Services share one address, so a call with a wrong scope or none is known by its action.
        service = "sts" if action in self._sts_actions else "" if action else "s3"
        try:
            signature = read_signature(request)
            if signature and service != "sts":
                service = signature.service
            self._admit(request, signature, service, action)
        except RefusedError as error:
            what = f"hindered {service}" if isinstance(error, hindrance.HinderedError) else "denied"
            where = f"{datetime.now(UTC):%F %T} {what} {request.remote_addr}"
            print(f"{where} {error.code}: {error}", file=sys.stderr, flush=True)
            return refusal(request, service, error)(environ, start)
        if service == "sts":
            return self._sts(environ | {CALLER: signature.key_id if signature else ""}, start)
        return self._others(environ, start)

    def _admit(
        self, request: Request, signature: Signature | None, service: str, action: str | None
    ) -> None:
        now = datetime.now(UTC)
        if action == "AssumeRoleWithWebIdentity":
            admit_token(
                request.values.get("RoleArn", ""), request.values.get("WebIdentityToken", ""), now
            )
            return
        if signature:
            caller, secret = identify(signature.key_id, signature.token, now)
            signature.check(secret, service, now)
            self._hinder(request, signature, caller, service, now.timestamp())
        elif service == "s3" and "X-Amz-Target" not in request.headers:
            caller = ANONYMOUS
        else:
            raise RefusedError(
                "MissingAuthenticationToken", "Request is missing Authentication Token"
            )
        if service == "sts" and action not in SERVED:
            raise RefusedError("InvalidAction", f"Not in the sandbox: {action}", 400)
        if action != "GetCallerIdentity":  # which takes no permission
            self._authorize(caller, request, service, signature.region if signature else "")

    def _hinder(
        self, request: Request, signature: Signature, caller: Caller, service: str, now: float
    ) -> None:
        """Hosts alone. EC2 names a host's session after the instance."""
        if signature.key_id == SUPERVISOR:
            if service == "sts" and (instance := request.values.get("RoleSessionName")):
                self._hindrance.check_role(instance, service, now)
        elif (session := caller.name.rpartition("/")[2]).startswith("i-"):
            self._hindrance.check_rate()
            if service != "sts":  # where hosts only ask who they are, which takes no permission
                self._hindrance.check_role(session, service, now)

    def _authorize(self, caller: Caller, request: Request, service: str, region: str) -> None:
        # The one plain endpoint stands for AWS's own, which the SDKs reach over TLS.
        everywhere = {
            "aws:requestedregion": region or None,
            "aws:resourceaccount": ACCOUNT_ID,
            "aws:securetransport": "true",
        }
        for need in needs(request, service, region):
            reason = why_denied(caller, replace(need, context={**everywhere, **need.context}))
            if reason := reason or company.RULES.why_denied(request, need):
                raise RefusedError(
                    "AccessDenied",
                    f"User: {caller.name} is not authorized to perform: {need.action} "
                    f"on resource: {need.resource} {reason}",
                )
            self._used[caller.context.get("aws:principalarn") or caller.name].add(need.action)
