"""The issuer's one request, from its first byte to a certificate."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from aiohttp import web

from agent.api.issuer import checks
from agent.api.issuer.limits import Limits
from agent.api.issuer.people import People
from agent.api.issuer.refusal import RefusalError
from agent.api.issuer.sts import Sts
from agent.serving import record
from infra.keys.certificates import KeyPair, certify
from infra.keys.proof import FORMAT, PATH

# Kubernetes cannot revoke a certificate, so this is how long a removed role keeps its groups.
LIFETIME = timedelta(hours=1)
MAX_BYTES = 16 * 1024
BODY_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Issuer:
    cluster: str
    authority: KeyPair
    people: People
    sts: Sts
    limits: Limits

    def application(self) -> web.Application:
        app = web.Application(client_max_size=MAX_BYTES, handler_args={"auto_decompress": False})
        app.cleanup_ctx.append(self.sts.connections)
        app.add_routes([web.post(PATH, self._answer), web.get("/healthz", _alive)])
        return app

    async def _answer(self, request: web.Request) -> web.Response:
        try:
            certificate = await self._issue(await _body(request))
        except RefusalError as refusal:
            why = {"reason": refusal.reason, "message": refusal.message}
            record("refused", status=refusal.status, **why)
            wait = {"Retry-After": str(refusal.retry_after)} if refusal.retry_after else {}
            return web.json_response({"format": FORMAT, **why}, status=refusal.status, headers=wait)
        return web.json_response({"format": FORMAT, "certificate": certificate})

    async def _issue(self, body: bytes) -> str:
        proof = checks.parse(body)
        checks.check_binding(proof, self.cluster)
        with self.limits.admit(checks.access_key(proof)):
            key = checks.requested_key(proof)
            caller = await self.sts.signer(proof)
        user, groups = self.people.admit(caller)
        leaf = certify(self.authority, key, user, groups=groups, lifetime=LIFETIME, client=True)
        record("granted", caller=caller, user=user, groups=groups, request=proof.request_sha256)
        return leaf


async def _alive(_: web.Request) -> web.Response:
    """It asks neither STS nor the API server: every issuer would leave the balancer at once."""
    return web.Response(text="ok")


async def _body(request: web.Request) -> bytes:
    message = f"the request is over {MAX_BYTES} bytes; send one certificate request and no more"
    oversized = RefusalError(413, "oversized", message)
    if (request.content_length or 0) > MAX_BYTES:
        raise oversized
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise oversized from None
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        message = f"the request did not arrive whole within {BODY_SECONDS} s; send it again"
        raise RefusalError(408, "incomplete", message) from None
