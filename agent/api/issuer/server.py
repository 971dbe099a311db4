"""The issuer's requests, from their first byte to a certificate."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from aiohttp import web
from aiohttp.typedefs import Handler

from agent.api.issuer import checks
from agent.api.issuer.access import Access
from agent.api.issuer.checks import RefusalError
from agent.api.issuer.hosts import Hosts, identity
from agent.api.issuer.inventory import Inventory
from agent.api.issuer.limits import Limits
from agent.api.issuer.sts import Sts
from agent.daemon import record
from infra.keys import joining
from infra.keys.certificates import KeyPair, certify
from infra.keys.joining import Claim
from infra.keys.proof import FORMAT, PATH, Proof, region_of

MAX_INSTANCES = 10_000
MAX_MESSAGE = 500

# No authorizer is asked about system:masters, so a removed administrator stays one for this long.
LIFETIME = timedelta(hours=1)
# A host renews with a third of it left at the least, so it outlasts ten days without an issuer.
HOST_LIFETIME = timedelta(days=30)
MAX_BYTES = 16 * 1024
BODY_SECONDS = 5

_INSTANCE = "instance"


class Joins:
    """How each instance's latest request ended. A refused host has no channel to ask."""

    def __init__(self) -> None:
        self.latest: OrderedDict[str, dict[str, str]] = OrderedDict()

    def note(self, instance_id: str, reason: str, message: str) -> None:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.latest[instance_id] = {"time": now, "reason": reason, "message": message[:MAX_MESSAGE]}
        self.latest.move_to_end(instance_id)
        if len(self.latest) > MAX_INSTANCES:
            self.latest.popitem(last=False)


@dataclass(frozen=True, kw_only=True)
class Issuer:
    cluster: str
    address: str
    ca: KeyPair
    access: Access
    hosts: Hosts
    sts: Sts
    inventory: Inventory
    limits: Limits
    joins: Joins = field(default_factory=Joins)

    def application(self) -> web.Application:
        app = web.Application(
            client_max_size=MAX_BYTES,
            handler_args={"auto_decompress": False},
            middlewares=[self._refusing],
        )
        app.cleanup_ctx.extend([self.sts.connections, self.inventory.rounds, self.access.following])
        app.add_routes([web.post(PATH, self._for_person), web.post(joining.PATH, self._for_host)])
        app.add_routes([web.get(joining.JOINS, self._joins), web.get("/healthz", _alive)])
        return app

    @web.middleware
    async def _refusing(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except RefusalError as refusal:
            why = {"reason": refusal.reason, "message": refusal.message}
            if instance := request.get(_INSTANCE):
                self.joins.note(instance, refusal.reason, refusal.message)
            who = {"instance": instance} if instance else {}
            record("refused", status=refusal.status, **who, **why)
            wait = {"Retry-After": str(refusal.retry_after)} if refusal.retry_after else {}
            return web.json_response({"format": FORMAT, **why}, status=refusal.status, headers=wait)

    async def _for_person(self, request: web.Request) -> web.Response:
        proof = checks.parse(await _body(request))
        checks.check_binding(proof, self.cluster, "run `kubespoke kubeconfig` again")
        with self.limits.admit(checks.access_key(proof)):
            key = checks.requested_key(proof)
            caller = await self.sts.signer(proof)
        person, groups = self.access.admit(caller)
        user = person.user_name
        signed = certify(
            self.ca, key, user, groups=groups, uid=person.arn, lifetime=LIFETIME, client=True
        )
        record("granted", caller=caller, user=user, groups=groups, request=proof.request_sha256)
        return web.json_response({"format": FORMAT, "certificate": signed})

    async def _for_host(self, request: web.Request) -> web.Response:
        proof = checks.parse(await _body(request))
        requests, claims = checks.claims(proof)
        # As yet only a claim. But a wrong clock or role must show under the instance's name.
        request[_INSTANCE] = instance = claims[0].instance_id
        audience = joining.audience(self.hosts.bucket, region_of(self.cluster))
        checks.check_binding(proof, audience, "check the NLB in the instance's user data")
        with self.limits.admit(checks.access_key(proof)):
            keys = [checks.key_of(each) for each in requests]
            caller = await self.sts.signer(proof)
        role = self.hosts.role_of(caller, claims)
        self.hosts.check(await self.inventory.look_up(instance), role, claims)
        signed = [
            certify(self.ca, key, lifetime=HOST_LIFETIME, **identity(claim))
            for key, claim in zip(keys, claims, strict=True)
        ]
        self._note_grant(caller, proof, claims)
        release = self.hosts.release(self.inventory.api_hosts)
        return web.json_response({"format": FORMAT, "certificates": signed, "kubernetes": release})

    def _note_grant(self, caller: str, proof: Proof, claims: Sequence[Claim]) -> None:
        profiles = sorted({claim.profile for claim in claims})
        message = f"it was given certificates: {', '.join(profiles)}"
        self.joins.note(claims[0].instance_id, joining.GRANTED, message)
        record("granted", caller=caller, profiles=profiles, request=proof.request_sha256)

    async def _joins(self, request: web.Request) -> web.Response:
        """For this host's own channel. All other callers arrive from other addresses."""
        if request.remote != self.address:
            raise RefusalError(403, "not-local", "only operators may ask; use `kubespoke status`")
        return web.json_response({"format": FORMAT, "joins": self.joins.latest})


async def _alive(_: web.Request) -> web.Response:
    """It asks neither STS nor the API server: every issuer would leave the NLB at once."""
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
