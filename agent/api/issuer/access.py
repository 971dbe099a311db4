"""Follows the cluster's `access` in its bucket, and holds certificates to it.

Kubernetes cannot revoke a certificate. So the API server on this host asks here, as its first
authorizer, whether a person still has the groups that their certificate names.
"""

import asyncio
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from aiohttp import web
from botocore.exceptions import BotoCoreError, ClientError

from agent.api.issuer.people import People, Principal
from agent.api.issuer.refusal import RefusalError
from agent.daemon import record
from infra.errors import KubespokeError
from infra.protocol import access
from infra.release.bucket import Bucket


@dataclass(kw_only=True)
class Access:
    bucket: Bucket
    interval: float
    webhook: tuple[str, int]
    """Where it listens for the API server."""
    _people: People | None = None

    def admit(self, caller: str) -> tuple[Principal, Sequence[str]]:
        if self._people is None:
            message = "this issuer cannot read `access` yet; try again, or run `pulumi up`"
            raise RefusalError(503, "no-access", message, retry_after=2)
        return self._people.admit(caller)

    async def following(self, _: web.Application) -> AsyncIterator[None]:
        app = web.Application()
        app.add_routes([web.post("/", self._review)])
        await (runner := web.AppRunner(app, access_log=None)).setup()
        await web.TCPSite(runner, *self.webhook).start()
        await self._read()
        polling = asyncio.create_task(self._poll())
        yield
        polling.cancel()
        await runner.cleanup()

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(self.interval)
            await self._read()

    async def _read(self) -> None:
        """An outage of S3 leaves the last reading in force."""
        try:
            content = await asyncio.to_thread(self.bucket.read, access.KEY)
            self._people = People(access.decode(content))
        except (BotoCoreError, ClientError, KubespokeError, ValueError, KeyError) as error:
            record("no-access", message=f"cannot read {access.KEY}: {error}")

    async def _review(self, request: web.Request) -> web.Response:
        """It allows nothing, and so leaves to RBAC all that it does not deny."""
        review = await request.json()
        arn, groups = review["spec"]["uid"], review["spec"].get("groups", ())
        review["status"] = {"allowed": False}
        if self._people and (lost := self._people.lost_groups(arn, groups)):
            reason = f"{arn} has left {', '.join(lost)}; run `kubespoke kubeconfig` again"
            review["status"] |= {"denied": True, "reason": reason}
        return web.json_response(review)
